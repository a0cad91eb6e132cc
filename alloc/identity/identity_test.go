package identity_test

import (
	"crypto/rand"
	"crypto/rsa"
	"testing"
	"time"

	"caravan/alloc/identity"
	"caravan/model"
)

func TestTokenHoldsOnlyWithItsKeyAndInItsTime(t *testing.T) {
	var keys [2]*rsa.PrivateKey
	for i := range keys {
		keys[i], _ = rsa.GenerateKey(rand.Reader, 1024)
	}
	a := &model.Alloc{Placement: &model.Placement{ID: "alloc", Job: model.JobKey{Namespace: "team", ID: "shop/periodic-1"}, Group: "g"}}
	now := time.Now()
	spec := model.WorkloadIdentity{Name: "aws", Audience: []string{"sts"}, TTL: time.Hour}
	token, err := identity.Sign(identity.NewClaims(a, "t", spec, "https://example.com", now), keys[0])
	if err != nil {
		t.Fatal(err)
	}
	verify := func(at time.Time, known ...*rsa.PrivateKey) (identity.Claims, error) {
		return identity.Verify(token, at, func(model.AllocID) (public []identity.PublicKey) {
			for _, key := range known {
				public = append(public, identity.PublicKeyOf(key))
			}
			return append(public, []byte("malformed"))
		})
	}
	claims, err := verify(now, keys[1], keys[0], keys[0])
	if err != nil || claims.Subject != "global:team:shop:g:t:aws" || claims.Job != "shop" || claims.IsDefault() {
		t.Errorf("got %+v, %v", claims, err)
	}
	if _, err := verify(now, keys[1]); err == nil {
		t.Error("another key verifies it")
	}
	if _, err := verify(now.Add(time.Hour+time.Second), keys[0]); err == nil {
		t.Error("it holds after its ttl")
	}
}
