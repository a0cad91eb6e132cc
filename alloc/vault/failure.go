package vault

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/hashicorp/vault/api"

	"caravan/internal/redact"
)

// Failure says why Vault gave no answer. The zero value is no failure.
type Failure struct {
	// Summary quotes nothing of the request.
	Summary string
	// Detail is Vault's own words, which may quote the request's path and arguments.
	Detail string
	// Refused is set if Vault is at work, and said no.
	Refused bool
}

// Slow stands in for the failure of a request that is still under way.
func Slow() Failure { return Failure{Summary: "Vault is slow to answer"} }

func (f Failure) String() string {
	if f.Detail == "" {
		return f.Summary
	}
	return f.Summary + ": " + f.Detail
}

// Remedy says what a person can do.
func (f Failure) Remedy() string {
	if f.Refused {
		return "check the task's role in Vault, and that role's policies"
	}
	return "unseal Vault, or make it reachable from the node; tasks go on by themselves"
}

// tokenIsGone reports whether Vault no longer knows the token, as against finding that it lacks a right.
func (f Failure) tokenIsGone() bool { return f.Refused && strings.Contains(f.Detail, "invalid token") }

// failureOf describes an error of the library, whose own text has the URL and may have any proxy's page.
func failureOf(err error) Failure {
	if err == nil {
		return Failure{}
	}
	if response, ok := errors.AsType[*api.ResponseError](err); ok {
		return failureOfResponse(response)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Slow()
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		// The whole error has the local port, and would make news of each try.
		return Failure{Summary: "Vault cannot be reached: " + network.Err.Error()}
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return Failure{Summary: "Vault cannot be reached: " + request.Err.Error()}
	}
	return Failure{Summary: "Vault's answer cannot be read"}
}

func failureOfResponse(response *api.ResponseError) Failure {
	status := response.StatusCode
	failure := Failure{Summary: fmt.Sprintf("Vault answers %d %s", status, http.StatusText(status))}
	if !response.RawError {
		failure.Detail = strings.Join(strings.Fields(strings.Join(response.Errors, "; ")), " ")
	}
	if status == http.StatusServiceUnavailable && strings.Contains(failure.Detail, "sealed") {
		return Failure{Summary: "Vault is sealed"}
	}
	// The rest of the 400s say that Vault is busy, or that a standby is behind.
	failure.Refused = status == http.StatusBadRequest || status == http.StatusForbidden || status == http.StatusNotFound ||
		status == http.StatusMethodNotAllowed
	return failure
}

// without hides a credential that the request carried, should the server have quoted it.
func (f Failure) without(credential string) Failure {
	f.Detail = redact.Values(f.Detail, []string{credential})
	return f
}
