package jobspec

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

const minCheckTime = time.Second

func compileCheck(in *api.ServiceCheck, service *model.ServiceSpec, group *model.Group, at place) model.Check {
	at.refuse(in.Expose, "expose", "Consul Connect", "remove the setting")
	at.moot(in.Advertise != "", "advertise", "a check uses the address that address_mode gives")
	checkPort(in.PortLabel, service.Task, group, at)
	checkTaskExists(in.TaskName, group, at)
	check := model.Check{
		Name: in.Name,
		Type: oneOf(at, "type", strings.ToLower(in.Type),
			model.HTTPCheck, model.TCPCheck, model.GRPCCheck, model.ScriptCheck),
		Task:                   cmp.Or(in.TaskName, service.Task),
		Port:                   cmp.Or(in.PortLabel, service.Port),
		AddressMode:            checkAddressMode(in.AddressMode, service, at),
		Interval:               atLeast(at, "interval", in.Interval, minCheckTime),
		Timeout:                atLeast(at, "timeout", in.Timeout, minCheckTime),
		TLSServerName:          in.TLSServerName,
		TLSSkipVerify:          in.TLSSkipVerify,
		InitialStatus:          compileInitialStatus(in.InitialStatus, at),
		SuccessBeforePassing:   in.SuccessBeforePassing,
		FailuresBeforeWarning:  in.FailuresBeforeWarning,
		FailuresBeforeCritical: in.FailuresBeforeCritical,
		OnUpdate:               compileOnUpdate(in.OnUpdate, at),
	}
	compileProbe(in, &check, at)
	check.Restart = compileCheckRestart(in.CheckRestart, check.OnUpdate, at)
	return check
}

// checkAddressMode gives a check the service's own address, if it has one, and otherwise the host's.
func checkAddressMode(mode string, service *model.ServiceSpec, at place) model.AddressMode {
	switch {
	case mode == "" && service.Address != "":
		return model.AddressAuto
	case mode == "":
		return model.AddressHost
	case mode == string(model.AddressAuto):
		at.errorf("address_mode", `"auto" is for services; leave it out`)
	}
	return compileAddressMode(mode, service.Task, at)
}

// compileProbe takes the settings that belong to the check's type, and warns of those of other types.
func compileProbe(in *api.ServiceCheck, check *model.Check, at place) {
	isHTTP, isGRPC, isScript := check.Type == model.HTTPCheck, check.Type == model.GRPCCheck, check.Type == model.ScriptCheck
	at.moot(!isHTTP && (in.Path != "" || in.Method != "" || in.Body != "" || len(in.Header) > 0 ||
		in.Protocol != "" && in.Protocol != in.Type), "", "path, protocol, method, header and body are for http checks")
	at.moot(!isGRPC && (in.GRPCService != "" || in.GRPCUseTLS), "", "grpc_service and grpc_use_tls are for grpc checks")
	at.moot(!isScript && (in.Command != "" || len(in.Args) > 0), "", "command and args are for script checks")
	if !isScript && check.Port == "" {
		at.errorf("port", "is required, here or in the service")
	}
	switch {
	case isHTTP:
		check.TLS = oneOf(at, "protocol", cmp.Or(strings.ToLower(in.Protocol), "http"), "http", "https") == "https"
		check.Method, check.Path, check.Header, check.Body = cmp.Or(in.Method, http.MethodGet), in.Path, in.Header, in.Body
		checkWord(at, "method", withoutReferences(check.Method), "-")
		for name := range in.Header {
			checkWord(at, "header", withoutReferences(name), "!#$%&'*+-.^_`|~")
		}
		if target, err := url.Parse(withoutReferences(in.Path)); in.Path == "" || err != nil || target.IsAbs() {
			at.errorf("path", `must be a path such as "/health", not %q`, in.Path)
		}
	case isGRPC:
		check.TLS, check.GRPCService = in.GRPCUseTLS, in.GRPCService
	case isScript:
		check.Command, check.Args = in.Command, in.Args
		at.require("command", check.Command)
		at.require("task", check.Task)
	}
}

func compileInitialStatus(status string, at place) model.CheckStatus {
	switch oneOf(at, "initial_status", status, "", "passing", "warning", "critical") {
	case "passing":
		return model.CheckPassing
	case "warning":
		return model.CheckWarning
	case "critical":
		return model.CheckFailing
	}
	return model.CheckPending
}

func compileCheckRestart(in *api.CheckRestart, onUpdate model.OnUpdate, check place) *model.CheckRestart {
	if in == nil {
		return nil
	}
	at := check.in("check_restart")
	if atLeast(at, "limit", in.Limit, 0) == 0 {
		return nil
	}
	if onUpdate == model.IgnoreCheck || onUpdate == model.IgnoreWarnings && !in.IgnoreWarnings {
		check.errorf("on_update", "%q contradicts check_restart, which would restart what the rollout calls healthy", onUpdate)
	}
	return &model.CheckRestart{Limit: in.Limit, Grace: atLeast(at, "grace", *in.Grace, 0), IgnoreWarnings: in.IgnoreWarnings}
}
