package access

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"caravan/internal/bubble"
	"caravan/model"
)

func TestLinksAndSessionsExpire(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		gate := NewGate(Options{Now: time.Now, Cookie: "session"})
		identify := func(cookie *http.Cookie) (Caller, error) {
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.AddCookie(cookie)
			return gate.Identify(Network, r)
		}
		late, _ := gate.NewLink(admin())
		prompt, _ := gate.NewLink(admin())
		first, _ := gate.SignIn(prompt, false)
		time.Sleep(LinkLifetime)
		if _, ok := gate.SignIn(late, false); ok {
			t.Error("an old link was honoured")
		}

		caller, err := identify(first)
		if err != nil || caller.Role != model.Admin {
			t.Fatalf("got %+v, %v", caller, err)
		}
		renewal, _ := gate.NewLink(caller)
		second, _ := gate.SignIn(renewal, false)
		time.Sleep(SessionLifetime - LinkLifetime)
		for _, cookie := range []*http.Cookie{first, second} {
			if _, err := identify(cookie); err == nil {
				t.Error("a session outlived the first sign-in's time")
			}
		}
	})
}

func TestRightsSurviveARelay(t *testing.T) {
	for _, sent := range []Caller{{Role: model.ReadOnly}, {Role: model.Deploy}, {Role: model.Deploy, RawExec: true}, admin()} {
		if got, err := relayed(sent.Relay()); err != nil || got.Role != sent.Role || got.RawExec != sent.RawExec {
			t.Errorf("sent %+v, got %+v, %v", sent, got, err)
		}
	}
	if _, err := relayed(Caller{Task: &Task{}}.Relay()); err == nil {
		t.Error("a task was given a role")
	}
}

func TestARequestEndsWhenItsRightsExpire(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		expires := time.Now().Add(time.Hour)
		ctx, cancel := NewGate(Options{Now: time.Now}).While(t.Context(), Caller{Expires: expires})
		defer cancel()
		<-ctx.Done()
		if !time.Now().Equal(expires) {
			t.Errorf("it ended at %s, not %s", time.Now(), expires)
		}
	})
}
