package vault

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"

	"github.com/hashicorp/vault/api"
)

// Operation is what a query does at its path.
type Operation string

// The operations.
const (
	Read  Operation = "read"
	Write Operation = "write"
	List  Operation = "list"
)

// Query is one request for a secret. Equal queries of one task share an answer, so a template for a certificate and
// another for its key get two halves of the same pair.
type Query struct {
	Operation Operation
	Path      string
	// Arguments are the parameters of a read, or the values to be written, encoded as in a URL.
	Arguments string
}

// NewQuery returns the read of a path, which may end in ?NAME=VALUE, or with arguments of the form NAME=VALUE a write
// to it. Its errors quote neither.
func NewQuery(path string, arguments ...string) (Query, error) {
	path, parameters, _ := strings.Cut(strings.TrimSpace(path), "?")
	query := Query{Operation: Read, Path: strings.Trim(path, "/")}
	values, err := url.ParseQuery(parameters)
	if err != nil || query.Path == "" {
		return Query{}, errors.New("a secret's path is such as kv/data/shop/db, or kv/data/shop/db?version=2")
	}
	for _, argument := range arguments {
		query.Operation = Write
		if strings.TrimSpace(argument) == "" { // a way to write with no values
			continue
		}
		name, value, found := strings.Cut(argument, "=")
		if !found {
			return Query{}, errors.New("each argument after a secret's path is NAME=VALUE")
		}
		values.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	query.Arguments = values.Encode()
	return query, nil
}

// Secret is an answer of Vault's, as templates read it.
type Secret struct {
	// RequestID is always empty. It differs with each answer, and would make a change of every one.
	RequestID     string
	LeaseID       string
	LeaseDuration int
	Renewable     bool
	Data          map[string]any
	Warnings      []string
	Auth          *api.SecretAuth
}

// Answer is the outcome of a query. It is a plain value, so that no template can change what another reads.
type Answer struct {
	// Encoded is the latest [Secret] in JSON, or empty if there is none.
	Encoded string
	// Failure says why the last try failed. With neither, Vault has no such secret.
	Failure Failure
}

// Secret returns a copy of the secret, or nil.
func (a Answer) Secret() *Secret {
	var secret *Secret
	decoder := json.NewDecoder(strings.NewReader(a.Encoded))
	decoder.UseNumber() // or a million would print as 1e+06
	if decoder.Decode(&secret) != nil {
		return nil
	}
	return secret
}

func encode(answer *api.Secret) string {
	if answer == nil {
		return ""
	}
	text, _ := json.Marshal(Secret{ // it came as JSON
		LeaseID: answer.LeaseID, LeaseDuration: answer.LeaseDuration, Renewable: answer.Renewable,
		Data: answer.Data, Warnings: answer.Warnings, Auth: answer.Auth,
	})
	return string(text)
}

// send returns nil and no error if there is no such secret.
func (q Query) send(ctx context.Context, client *api.Client) (answer *api.Secret, err error) {
	path, versioned, err := q.locate(ctx, client)
	if err != nil {
		return nil, err
	}
	values, _ := url.ParseQuery(q.Arguments) // NewQuery encoded them
	switch q.Operation {
	case Write:
		body := map[string]any{}
		for name := range values {
			body[name] = values.Get(name)
		}
		if versioned {
			body = map[string]any{"data": body}
		}
		answer, err = client.Logical().WriteWithContext(ctx, path, body)
	case List:
		answer, err = client.Logical().ListWithContext(ctx, path)
	default:
		answer, err = client.Logical().ReadWithDataWithContext(ctx, path, values)
		if isAbsent(answer) {
			answer = nil
		}
		return answer, err
	}
	if answer == nil && err == nil { // the list is empty, or the write has nothing to say
		answer = &api.Secret{}
	}
	return answer, err
}

// isAbsent recognizes the two answers that come with a 404: a mere warning, and what KV 2 keeps of a deleted version.
func isAbsent(answer *api.Secret) bool {
	if answer == nil {
		return true
	}
	data, hasData := answer.Data["data"]
	return answer.Data == nil && answer.Auth == nil || hasData && data == nil && answer.Data["metadata"] != nil
}

// locate lets a path in a KV 2 store be written as for `vault kv`, without the data/ or metadata/ after the mount.
func (q Query) locate(ctx context.Context, client *api.Client) (path string, versioned bool, err error) {
	if _, rest, _ := strings.Cut(q.Path, "/"); q.Operation == Read && strings.HasPrefix(rest, "data/") {
		return q.Path, false, nil // the usual form is right for any engine, which saves a request
	}
	mount, err := client.Logical().ReadWithContext(ctx, "sys/internal/ui/mounts/"+q.Path)
	if err != nil && !failureOf(err).Refused {
		return "", false, err
	}
	if mount == nil { // the token has no right under that mount, which the request itself will say
		return q.Path, false, nil
	}
	options, _ := mount.Data["options"].(map[string]any)
	root, _ := mount.Data["path"].(string)
	if mount.Data["type"] != "kv" || options["version"] != "2" {
		return q.Path, false, nil
	}
	rest := strings.TrimPrefix(q.Path+"/", root)
	switch area, _, _ := strings.Cut(rest, "/"); {
	case area == "data" || area == "metadata" || area == "subkeys":
		return q.Path, area == "data", nil
	case q.Operation == List:
		return root + "metadata/" + rest, false, nil
	default:
		return root + "data/" + strings.TrimSuffix(rest, "/"), true, nil
	}
}
