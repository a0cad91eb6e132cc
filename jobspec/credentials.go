package jobspec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

// minIdentityTTL is set by a token's times, which are in whole seconds.
const minIdentityTTL = 2 * time.Second

// compileCredentials fills in a task's identities, and its vault and secret blocks.
func compileCredentials(in *api.Task, task *model.Task, at place) {
	task.Vault = compileVault(in.Vault, at.in("vault"))
	if own := in.Identity; own != nil {
		here := at.in("identity")
		oneOf(here, "name", cmp.Or(own.Name, model.DefaultIdentity), model.DefaultIdentity)
		id := compileIdentity(own, model.DefaultIdentity, here)
		task.Identity = model.Identity{Env: id.Env, File: id.File, Filepath: id.Filepath}
		switch usual := id.TTL == 0 && (len(id.Audience) == 0 || slices.Equal(id.Audience, []string{model.DefaultAudience})); {
		case usual: // Identity says all that there is to say
		case id.Env || id.File:
			task.Identities = append(task.Identities, id)
		default:
			at.moot(true, "identity", "with neither env nor file, the task is not given it")
		}
	}
	names := nameSet{}
	for _, other := range in.Identities {
		here := at.in("identity")
		if !other.Env && !other.File && (other.Name != model.VaultIdentity || task.Vault == nil) {
			at.moot(true, "identity", strconv.Quote(other.Name)+" has neither env nor file, so the task is not given it")
			continue
		}
		checkWord(here, "name", other.Name, "-_")
		names.add(here, "name", other.Name)
		if other.Name == model.DefaultIdentity {
			here.errorf("name", "a task has only one default identity")
		}
		if len(other.Audience) == 0 {
			here.warnf("aud", "%q has no audience, so whoever is shown it can use it with anyone else", other.Name)
		}
		task.Identities = append(task.Identities, compileIdentity(other, other.Name, here))
	}
	names = nameSet{}
	for _, block := range in.Secrets {
		here := at.named("secret", block.Name)
		names.add(here, "", block.Name)
		task.Secrets = append(task.Secrets, compileSecret(block, here))
		services, _ := json.Marshal(in.Services) // they are plain data
		if len(model.SecretKeysIn(string(services), block.Name)) > 0 {
			here.errorf("", "cannot be used in a service, which every token and every job can read")
		}
	}
}

func compileIdentity(in *api.WorkloadIdentity, name string, at place) model.WorkloadIdentity {
	id := model.WorkloadIdentity{
		Name: name, Audience: in.Audience, TTL: in.TTL,
		Env: in.Env, File: in.File, Filepath: checkPath(at, "filepath", "", in.Filepath),
	}
	if in.Filepath != "" && !in.File {
		at.errorf("filepath", "needs file = true")
	}
	at.moot(len(in.ExtraClaims) > 0, "extra_claims", "only the config's vault.default_identity adds claims")
	at.moot(in.ServiceName != "", "service_name", "the identity is the task's")
	mode := cmp.Or(in.ChangeMode, string(model.ChangeNoop))
	if in.TTL == 0 {
		at.moot(mode != string(model.ChangeNoop) || in.ChangeSignal != "", "change_mode", "without a ttl the token never changes")
		return id
	}
	atLeast(at, "ttl", in.TTL, minIdentityTTL)
	id.ChangeMode, id.ChangeSignal = compileTokenChange(mode, in.ChangeSignal, at)
	if id.Env && id.ChangeMode != model.ChangeRestart {
		at.warnf("env", `the token in the environment expires after %v, and only change_mode = "restart" gives the task a new one`, id.TTL)
	}
	return id
}

func compileTokenChange(mode, signal string, at place) (model.ChangeMode, string) {
	chosen := oneOf(at, "change_mode", mode, model.ChangeNoop, model.ChangeRestart, model.ChangeSignal)
	if chosen != model.ChangeSignal {
		return chosen, ""
	}
	at.require("change_signal", signal)
	return chosen, checkSignal(at, "change_signal", signal)
}

func compileVault(in *api.Vault, at place) *model.Vault {
	if in == nil {
		return nil
	}
	at.refuse(in.Cluster != "default", "cluster", "a second Vault", "a node has one, in the vault block of its config")
	at.moot(len(in.Policies) > 0, "policies", "a token has the policies of its role in Vault, as since Nomad 1.10")
	spec := &model.Vault{
		Role: in.Role, Namespace: *in.Namespace, Env: *in.Env, File: !*in.DisableFile, LetExpire: *in.AllowTokenExpiration,
	}
	spec.ChangeMode, spec.ChangeSignal = compileTokenChange(cmp.Or(*in.ChangeMode, string(model.ChangeRestart)), *in.ChangeSignal, at)
	return spec
}

func compileSecret(in *api.Secret, at place) model.SecretBlock {
	checkWord(at, "", in.Name, "_")
	at.require("path", in.Path)
	at.moot(len(in.Env) > 0, "env", "it is for a provider that is a plugin")
	block := model.SecretBlock{Name: in.Name, Path: in.Path, Provider: oneOf(at, "provider", in.Provider, model.FromVault, model.FromVariables)}
	for _, key := range slices.Sorted(maps.Keys(in.Config)) {
		switch value := fmt.Sprint(in.Config[key]); {
		case key == "engine" && block.Provider == model.FromVault:
			block.Versioned = oneOf(at, "config.engine", value, "kv", "kv_v1", "kv_v2") == "kv_v2"
		case key == "namespace" && block.Provider == model.FromVariables:
			block.Path += "@" + value
		default:
			at.errorf("config", `%q is not a setting: the provider "vault" has engine, and "nomad" has namespace`, key)
		}
	}
	return block
}
