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
		auth := NewAuthenticator(Options{Now: time.Now, Cookie: "session"})
		signIn := func(code string) *http.Request {
			cookie, proof, _ := auth.SignIn(code, false)
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.AddCookie(cookie)
			r.Header.Set(ProofHeader, proof)
			return r
		}
		late, _ := auth.NewLink(admin())
		prompt, _ := auth.NewLink(admin())
		first := signIn(prompt)
		time.Sleep(LinkLifetime)
		if _, _, ok := auth.SignIn(late, false); ok {
			t.Error("an old link was honoured")
		}

		caller, err := auth.Identify(Network, first)
		if err != nil || caller.Role != model.Admin {
			t.Fatalf("got %+v, %v", caller, err)
		}
		renewal, _ := auth.NewLink(caller)
		second := signIn(renewal)
		time.Sleep(SessionLifetime - LinkLifetime)
		for _, r := range []*http.Request{first, second} {
			if _, err := auth.Identify(Network, r); err == nil {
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
		ctx, cancel := NewAuthenticator(Options{Now: time.Now}).While(t.Context(), Caller{Expires: expires})
		defer cancel()
		<-ctx.Done()
		if !time.Now().Equal(expires) {
			t.Errorf("it ended at %s, not %s", time.Now(), expires)
		}
	})
}
