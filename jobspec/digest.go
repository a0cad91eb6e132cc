package jobspec

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"caravan/model"
)

// runDigest covers what a running alloc cannot take on. All else is updated in place.
// Unlike in Nomad that includes a task's lifecycle, which decides how much room the alloc needs.
func runDigest(g *model.Group, jobMeta model.Digest) model.Digest {
	fixed := model.Group{Disk: g.Disk, Network: g.Network, Meta: g.Meta}
	for _, volume := range g.Volumes {
		volume.SingleWriter = false // it decides only whether an alloc may start
		fixed.Volumes = append(fixed.Volumes, volume)
	}
	for _, t := range g.Tasks {
		fixed.Tasks = append(fixed.Tasks, &model.Task{
			Name: t.Name, Driver: t.Driver, Config: t.Config, User: t.User, Env: t.Env, Meta: t.Meta,
			Hook: t.Hook, Sidecar: t.Sidecar, Resources: t.Resources, Identity: t.Identity,
			Identities: t.FurtherIdentities(), Vault: t.Vault, Secrets: t.Secrets,
			Artifacts: t.Artifacts, Templates: t.Templates, VolumeMounts: t.VolumeMounts,
			Logs:    model.Logs{Disabled: t.Logs.Disabled},
			Restart: model.Restart{RenderTemplates: t.Restart.RenderTemplates},
		})
	}
	slices.SortFunc(fixed.Tasks, func(a, b *model.Task) int { return strings.Compare(a.Name, b.Name) })
	fixed.Network.Ports = slices.SortedStableFunc(slices.Values(g.Network.Ports), func(a, b model.Port) int {
		return cmp.Or(strings.Compare(a.Task, b.Task), strings.Compare(a.Label, b.Label))
	})
	return sum(appendValue(jobMeta[:], reflect.ValueOf(&fixed)))
}

func digestOf[T any](value T) model.Digest { return sum(appendValue(nil, reflect.ValueOf(value))) }

func sum(encoded []byte) model.Digest {
	hash := sha256.Sum256(encoded)
	return model.Digest(hash[:len(model.Digest{})])
}

// appendValue encodes a value so that only equal values encode alike. Fields go by name and empty ones are left
// out, so a release that adds a field changes no digest, and restarts no task.
func appendValue(out []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Pointer:
		return appendValue(out, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); !isUnset(field) {
				out = appendValue(appendText(out, v.Type().Field(i).Name), field)
			}
		}
		return append(out, 0)
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return appendText(out, v.Bytes())
		}
		out = binary.AppendUvarint(out, uint64(v.Len()))
		for i := range v.Len() {
			out = appendValue(out, v.Index(i))
		}
		return out
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		out = binary.AppendUvarint(out, uint64(len(keys)))
		for _, key := range keys {
			out = appendValue(appendText(out, key.String()), v.MapIndex(key))
		}
		return out
	default:
		return appendScalar(out, v)
	}
}

func appendScalar(out []byte, v reflect.Value) []byte {
	switch {
	case v.Kind() == reflect.String:
		return appendText(out, v.String())
	case v.CanInt():
		return binary.AppendVarint(out, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(out, v.Uint())
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(out, v.Bool())
	}
	// A free-form value is the same whether its numbers came from HCL or JSON. One that JSON cannot hold has
	// been reported already.
	text, _ := json.Marshal(v.Interface())
	return appendText(out, text)
}

func appendText[T string | []byte](out []byte, text T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

func isUnset(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}
