package template

import (
	"context"
	"slices"
	"time"

	"caravan/alloc/vault"
	"caravan/model"
)

// vaultPatience is how long a rendering waits for Vault's first answer. After that the secret counts as missing until it comes.
const vaultPatience = 2 * time.Second

// secret reads a secret or, with arguments of the form NAME=VALUE, writes to its path and returns the answer.
func (r *rendering) secret(path string, arguments ...string) (*vault.Secret, error) {
	query, err := vault.NewQuery(path, arguments...)
	if err != nil {
		return nil, refusef("%v", err)
	}
	return r.ask(query)
}

// listSecrets is the function secrets. As in Vault, the name of a folder ends in a slash.
func (r *rendering) listSecrets(path string) ([]string, error) {
	query, err := vault.NewQuery(path)
	if err != nil {
		return nil, refusef("%v", err)
	}
	query.Operation = vault.List
	if r.task.Vault == nil {
		return r.listStandIns(query), nil
	}
	names := []string{}
	if found := r.askVault(query); found != nil {
		names = textsOf(found.Data["keys"])
	}
	slices.Sort(names)
	return names, nil
}

// certificate is what pkiCert returns, in PEM.
type certificate struct {
	Cert, Key, CA string
	CAChain       []string
}

// Data is for templates that were written for secret, and say .Data.Cert.
func (c *certificate) Data() *certificate { return c }

func (r *rendering) pkiCert(path string, arguments ...string) (*certificate, error) {
	found, err := r.secret(path, append(arguments, "")...) // a write, even with no values
	if found == nil {
		return nil, err
	}
	text := func(name string) string {
		value, _ := found.Data[name].(string)
		return value
	}
	if text("certificate") == "" {
		return nil, refusef("the answer for %s has no certificate", path)
	}
	// Each ends in a line break, so that they can be put one after the other in a file.
	return &certificate{
		Cert: endLine(text("certificate")), Key: endLine(text("private_key")), CA: endLine(text("issuing_ca")),
		CAChain: convert(textsOf(found.Data["ca_chain"]), endLine),
	}, nil
}

func endLine(text string) string {
	if text == "" || text[len(text)-1] == '\n' {
		return text
	}
	return text + "\n"
}

func textsOf(list any) []string {
	values, _ := list.([]any)
	return convert(values, func(value any) string {
		text, _ := value.(string)
		return text
	})
}

// ask returns nil, and notes a wait, if the secret is not to be had.
func (r *rendering) ask(query vault.Query) (*vault.Secret, error) {
	if r.task.Vault == nil {
		return r.readStandIn(query)
	}
	return r.askVault(query), nil
}

func (r *rendering) askVault(query vault.Query) *vault.Secret {
	if query.Operation == vault.Write && len(r.missing) > 0 {
		return nil // its arguments may have been made from the gap
	}
	type answer struct {
		Encoded string
		// A failure leaves the values as they were, so it is no part of their digest.
		Failure vault.Failure `json:"-"`
	}
	session := r.task.Vault
	topic := Topic{oneSecret, string(query.Operation), query.Path + "?" + query.Arguments}
	found := follow(r.reads, topic, func() (stop func()) {
		stop = session.Watch(query, r.reads.touched)
		r.awaitVault(query)
		return stop
	}, func() answer { return answer(session.Answer(query)) })

	secret := vault.Answer(found).Secret()
	switch {
	case found.Failure == vault.Failure{} && secret == nil:
		r.miss("secret " + query.Path)
	case secret == nil:
		r.missing = append(r.missing, r.waitForVault(query, found.Failure))
	case found.Failure != vault.Failure{}:
		r.outdated = append(r.outdated, r.waitForVault(query, found.Failure))
	}
	if secret != nil {
		r.secrets.addAll(secret.Data)
		if secret.Auth != nil {
			r.secrets.add(secret.Auth.ClientToken)
		}
	}
	return secret
}

// awaitVault spares the usual start an event that says that a secret is missing, for the moment that Vault takes.
func (r *rendering) awaitVault(query vault.Query) {
	if len(r.missing) > 0 {
		return
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(r.budget.ctx, vaultPatience)
	defer cancel()
	r.task.Vault.Await(ctx, query)
	r.budget.deadline = r.budget.deadline.Add(time.Since(began))
}

func (r *rendering) waitForVault(query vault.Query, failure vault.Failure) model.Wait {
	if query.Arguments != "" && len(r.secrets.values) > 0 {
		failure.Detail = "" // Vault may quote an argument that was made from a secret, in any disguise
	}
	return model.Wait{Kind: model.WaitForVault, For: r.secrets.redact("secret " + query.Path + ": " + failure.String()), Remedy: failure.Remedy()}
}
