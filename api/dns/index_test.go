package dns

import (
	"fmt"
	"testing"

	"github.com/miekg/dns"

	"caravan/model"
	"caravan/store"
)

// webAmong returns a server, with no socket, whose catalog has the service web and some others.
func webAmong(tb testing.TB, others int) *Server {
	instances := []model.ServiceInstance{{Name: "Web", Address: "192.0.2.1"}}
	for i := range others {
		instances = append(instances, model.ServiceInstance{Name: fmt.Sprint("other", i)})
	}
	s := &Server{catalog: catalogOf(tb, map[string][]model.ServiceInstance{"default": instances[:1], "rest": instances[1:]}), names: index{}}
	tb.Cleanup(s.names.follow(s.catalog))
	return s
}

func askForWeb(s *Server) *dns.Msg {
	return s.answer(new(dns.Msg).SetQuestion("web.service.consul.", dns.TypeA))
}

func TestTheIndexFollowsTheCatalog(t *testing.T) {
	s := webAmong(t, 0)
	expect := func(want string, names int) {
		t.Helper()
		if got, held := gist(askForWeb(s)), store.Get(s.catalog, func(*store.View) int { return len(s.names) }); got != want || held != names {
			t.Errorf("got %s with %d names in the index, want %s with %d", got, held, want, names)
		}
	}
	a := store.Get(s.catalog, func(v *store.View) *model.Alloc { return v.Allocs(model.JobKey{Namespace: "default", ID: "job"})[0] })
	offer := func(services ...model.ServiceInstance) {
		report := *a.Report
		report.Services = services
		s.catalog.Write(func(tx *store.Tx) { tx.Put(&report) })
	}
	expect("NOERROR, 192.0.2.1", 1)
	offer()
	expect("NXDOMAIN", 0)
	offer(model.ServiceInstance{Name: "WEB", Address: "192.0.2.2"}, model.ServiceInstance{Name: "web", Address: "192.0.2.3"})
	expect("NOERROR, 192.0.2.2, 192.0.2.3", 1)
	s.catalog.Write(func(tx *store.Tx) { tx.Delete(a.Placement) })
	expect("NXDOMAIN", 0)
}

func BenchmarkAnswer(b *testing.B) {
	for _, others := range []int{0, 10_000} {
		b.Run(fmt.Sprint(others, " others"), func(b *testing.B) {
			s := webAmong(b, others)
			for b.Loop() {
				askForWeb(s)
			}
		})
	}
}
