package consul

import (
	"cmp"
	"net"
	"net/http"
	"slices"
	"strings"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// pair is one key. The key FOLDER/NAME is the item NAME of the variable consul/FOLDER, whose indexes it has.
type pair struct {
	Key                      string
	Value                    []byte // null if it is empty
	LockIndex, Flags         uint64
	CreateIndex, ModifyIndex model.Index
}

func (a *API) readKeys(c *call.Call) error {
	namespace, err := a.authorizeKeys(c)
	if err != nil {
		return err
	}
	// A query may block for long, and must not outlast the rights that it was made with.
	ctx, cancel := a.auth.While(c.Context(), c.Caller)
	defer cancel()
	c.Request = c.Request.WithContext(ctx)

	key, onlyNames := c.ID, c.Has("keys")
	isPrefix := onlyNames || c.Has("recurse")
	if key == "" && !isPrefix {
		return model.Invalid.Errorf("Missing key name")
	}
	var variables []*model.Variable
	err = a.query(c, watch{topics: []store.Topic{store.KindVariable.Topic()}}, func(v *store.View) { variables = v.Variables() })
	if err != nil {
		return err
	}
	pairs := pairsOf(variables, namespace, func(other string) bool { return other == key || isPrefix && strings.HasPrefix(other, key) })
	switch {
	case onlyNames && (len(pairs) > 0 || key == ""):
		return call.ReplyList(c, namesOf(pairs, key, c.Text("separator")), call.Itself)
	case len(pairs) == 0:
		return c.Send(http.StatusNotFound, call.Text, nil)
	case c.Has("raw") && !isPrefix:
		return c.Send(http.StatusOK, call.Text, pairs[0].Value)
	default:
		return call.ReplyList(c, pairs, call.Itself)
	}
}

// authorizeKeys finds the caller, and returns the namespace whose keys it asks for and may read.
func (a *API) authorizeKeys(c *call.Call) (namespace string, err error) {
	if local, _ := c.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); local == nil || !local.IP.IsLoopback() {
		return "", model.Forbidden.Errorf("Permission denied: this port has no TLS, so it serves keys only on loopback; " +
			"from elsewhere, read the variables under consul/ through Caravan's own API")
	}
	c.Caller, err = a.auth.Identify(access.Consul, c.Request)
	if err != nil {
		return "", err
	}
	// Most of Consul's clients cannot name a namespace, so a token that has only one implies it.
	implied := model.DefaultNamespace
	if task := c.Caller.Task; task != nil {
		implied = task.Job.Namespace
	} else if len(c.Caller.Namespaces) == 1 {
		implied = c.Caller.Namespaces[0]
	}
	namespace = cmp.Or(namespaceOf(c), implied)
	return namespace, c.Caller.NeedToRead(model.VariableKey{Namespace: namespace, Path: model.KeysPath})
}

// pairsOf returns the wanted keys of a namespace, in order.
func pairsOf(variables []*model.Variable, namespace string, wanted func(key string) bool) (pairs []pair) {
	for _, variable := range variables {
		folder, isKeys := strings.CutPrefix(variable.Key.Path+"/", model.KeysPath+"/")
		if !isKeys || variable.Key.Namespace != namespace {
			continue
		}
		for name, value := range variable.Items {
			// No key leads to an item with a slash in its name.
			if wanted(folder+name) && !strings.Contains(name, "/") {
				pairs = append(pairs, pair{
					Key: folder + name, Value: append([]byte(nil), value...), CreateIndex: variable.CreateIndex, ModifyIndex: variable.ModifyIndex,
				})
			}
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.Key, b.Key) })
	return pairs
}

// namesOf lists keys that have a prefix. Each is cut after the first separator that follows the prefix.
func namesOf(pairs []pair, prefix, separator string) []string {
	return slices.Compact(render.Each(pairs, func(p pair) string {
		if folder, _, nested := strings.Cut(p.Key[len(prefix):], separator); nested && separator != "" {
			return prefix + folder + separator
		}
		return p.Key
	}))
}
