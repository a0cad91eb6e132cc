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
	return &Server{state: catalogOf(tb, map[string][]model.ServiceInstance{"default": instances[:1], "rest": instances[1:]})}
}

func askForWeb(s *Server) *dns.Msg {
	return s.answer(new(dns.Msg).SetQuestion("web.service.consul.", dns.TypeA))
}

func TestAnswersFollowTheCatalog(t *testing.T) {
	s := webAmong(t, 0)
	expect := func(want string) {
		t.Helper()
		if got := gist(askForWeb(s)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	a := store.Get(s.state, func(v *store.View) *model.Alloc { return v.Allocs(model.JobKey{Namespace: "default", ID: "job"})[0] })
	offer := func(services ...model.ServiceInstance) {
		report := *a.Report
		report.Services = services
		s.state.Write(func(tx *store.Tx) { tx.Put(&report) })
	}
	expect("NOERROR, 192.0.2.1")
	offer()
	expect("NXDOMAIN")
	offer(model.ServiceInstance{Name: "WEB", Address: "192.0.2.2"}, model.ServiceInstance{Name: "web", Address: "192.0.2.3"})
	expect("NOERROR, 192.0.2.2, 192.0.2.3")
	s.state.Write(func(tx *store.Tx) { tx.Delete(a.Placement) })
	expect("NXDOMAIN")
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
