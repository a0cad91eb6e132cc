package jobspec_test

import (
	"testing"

	"caravan/jobspec"
)

func TestOnlyCredentialsThatTheFirstReleaseRefusedReplaceAllocs(t *testing.T) {
	const plain = `identity { env = true }|`
	digest := parts{task: plain}.compile(t).Groups[0].RunDigest
	for task, replaces := range map[string]bool{
		`identity {|env = true|aud = ["a"]|change_mode = "whatever"|}`:              false,
		plain + `identity {|name = "vault_default"|aud = ["vault.io"]|ttl = "1h"|}`: false,
		plain + `identity {|name = "not a word"|}`:                                  false,
		`identity {|env = true|ttl = "1h"|}`:                                        true,
		plain + `identity {|name = "aws"|file = true|}`:                             true,
		plain + `vault {}`: true,
		plain + `secret "db" {|provider = "nomad"|path = "a"|}`: true,
	} {
		if got := (parts{task: task}).compile(t).Groups[0].RunDigest != digest; got != replaces {
			t.Errorf("%s: replaces is %v", task, got)
		}
	}
}

func TestCredentialsThatCannotWorkAreRefused(t *testing.T) {
	const block = `secret "db" {|provider = "vault"|path = "a"|}|`
	for task, want := range map[string]string{
		`vault { change_mode = "script" }`:                                     "vault.change_mode",
		`identity {|name = "a/b"|file = true|}`:                                "identity.name",
		`identity {|env = true|ttl = "1ms"|}`:                                  "identity.ttl",
		`identity {|file = true|ttl = "1h"|change_mode = "signal"|}`:           "change_signal",
		`secret "db" {|provider = "aws"|path = "a"|}`:                          "provider",
		`secret "db" {|provider = "nomad"|path = "a"|config { engine = "" }|}`: `"engine" is not a setting`,
		block + block: `secret["db"]`,
		block + `service {|name = "a"|tags = ["${secret.db.word}"]|}`: "cannot be used in a service",
	} {
		_, _, err := parse(t, parts{task: task}.source(), jobspec.Options{}).Compile(drivers())
		mentions(t, err, want)
	}
}
