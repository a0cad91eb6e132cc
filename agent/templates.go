package agent

import (
	"cmp"
	"slices"
	"strings"

	"caravan/alloc/template"
	"caravan/catalog"
	"caravan/model"
	"caravan/store"
)

// templateSource is the store as templates read it.
type templateSource struct {
	template.Hub

	store *store.Store
}

// watch passes the store's changes on to the templates that read them, for as long as the store lasts.
func (s *templateSource) watch() {
	s.store.Watch(func(_ *store.View, change store.Change) {
		switch change.Kind {
		case store.KindVariable:
			for _, value := range []store.Value{change.Old, change.New} {
				if variable, ok := value.(*model.Variable); ok {
					s.VariableChanged(variable.Key)
				}
			}
		case store.KindShare:
			if share, ok := cmp.Or(change.New, change.Old).(*model.Share); ok {
				s.SharesChanged(share.Job.Namespace)
			}
		case store.KindCatalog:
			for _, service := range change.Services {
				s.ServiceChanged(change.Job.Namespace, service)
			}
		default:
			s.NodesChanged()
		}
	}, store.KindVariable.Topic(), store.KindShare.Topic(), store.KindCatalog.Topic(), store.KindNode.Topic(), store.KindLiveness.Topic())
}

func (s *templateSource) Variable(key model.VariableKey) *model.Variable {
	return store.Get(s.store, func(v *store.View) *model.Variable { return v.Variable(key) })
}

func (s *templateSource) Variables(namespace, prefix string) []*model.Variable {
	return slices.DeleteFunc(store.Get(s.store, (*store.View).Variables), func(v *model.Variable) bool {
		return v.Key.Namespace != namespace || !strings.HasPrefix(v.Key.Path, prefix)
	})
}

func (s *templateSource) SharedWith(job model.JobKey) []string {
	return store.Get(s.store, func(v *store.View) []string { return v.SharedWith(job) })
}

func (s *templateSource) Nodes() (nodes []*model.Node) {
	for _, node := range store.Get(s.store, (*store.View).Nodes) {
		if node.Liveness != model.Unreachable {
			nodes = append(nodes, node.Node)
		}
	}
	return nodes
}

// jobTemplateSource is the store as the templates of one job read it. Beside the catalog they see their job's own
// instances that are starting or restarting.
type jobTemplateSource struct {
	*templateSource

	job model.JobKey
}

func (s jobTemplateSource) Endpoints(namespace, service string) []model.Endpoint {
	key := catalog.Key{Namespace: namespace, Name: service}
	return store.Get(s.store, func(v *store.View) []model.Endpoint {
		own := slices.DeleteFunc(v.Catalog().Unlisted(s.job), func(e model.Endpoint) bool { return catalog.KeyOf(e) != key })
		return append(v.Catalog().Service(key), own...)
	})
}

func (s jobTemplateSource) Catalog(namespace string) []model.Endpoint {
	all := store.Get(s.store, func(v *store.View) []model.Endpoint {
		return append(v.Catalog().All(), v.Catalog().Unlisted(s.job)...)
	})
	return slices.DeleteFunc(all, func(e model.Endpoint) bool { return e.Alloc.Job.Namespace != namespace })
}
