package alloc

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"caravan/alloc/taskenv"
	"caravan/drivers"
	"caravan/model"
)

// locator works out where a service and its checks are.
type locator struct {
	spec  *model.ServiceSpec
	scope taskenv.Scope
	run   drivers.Run // of the task that declared the service
}

// resolvedCheck is a check with its references resolved, and where it goes. Those of a script are resolved as it runs.
type resolvedCheck struct {
	check   model.Check
	address string
	consul  bool
}

func (p locator) instance(env taskenv.Env) (model.ServiceInstance, error) {
	a, spec := p.scope.Alloc, p.spec
	name, label := env.Expand(spec.Name), env.Expand(spec.Port)
	mode := spec.AddressMode
	if mode == model.AddressAuto && p.run.Advertise && spec.Address == "" {
		mode = model.AddressDriver
	}
	host, port, err := p.locate(mode, label)
	tags, meta := spec.Tags, spec.Meta
	if a.Canary && len(spec.CanaryTags) > 0 {
		tags = spec.CanaryTags
	}
	if a.Canary && len(spec.CanaryMeta) > 0 {
		meta = spec.CanaryMeta
	}
	return model.ServiceInstance{
		ID:       fmt.Sprintf("_nomad-task-%s-%s-%s-%s", a.ID, cmp.Or(spec.Task, "group-"+a.Group), name, label),
		Name:     name,
		Task:     spec.Task,
		Provider: spec.Provider,
		Address:  cmp.Or(env.Expand(spec.Address), host.String()),
		Port:     port,
		Tags:     env.ExpandAll(tags),
		Meta:     env.ExpandMap(meta),
	}, err
}

func (p locator) check(env taskenv.Env, c model.Check) (resolvedCheck, error) {
	for _, text := range []*string{&c.Name, &c.Port, &c.Method, &c.Path, &c.Body, &c.TLSServerName, &c.GRPCService} {
		*text = env.Expand(*text)
	}
	header := make(map[string][]string, len(c.Header))
	for name, values := range c.Header {
		header[env.Expand(name)] = env.ExpandAll(values)
	}
	c.Header = header

	target := resolvedCheck{check: c, consul: p.spec.Provider == "consul"}
	if c.Type == model.ScriptCheck {
		return target, nil
	}
	ip, port, err := p.locate(c.AddressMode, cmp.Or(c.Port, env.Expand(p.spec.Port)))
	host := ip.String()
	if p.spec.Address != "" && cmp.Or(c.AddressMode, model.AddressAuto) == model.AddressAuto {
		host = env.Expand(p.spec.Address)
	}
	target.address = net.JoinHostPort(host, strconv.Itoa(port))
	return target, err
}

// locate finds a port, given by label or number, in an address mode. No port at all is number 0.
func (p locator) locate(mode model.AddressMode, label string) (netip.Addr, int, error) {
	ports := p.scope.Alloc.Report.Grant.Ports
	at := slices.IndexFunc(ports, func(b model.PortBinding) bool {
		return b.Label == label && (b.Task == "" || b.Task == p.spec.Task)
	})
	binding := model.PortBinding{IP: p.scope.Node.HostNetworks[model.DefaultHostNetwork]}
	if at >= 0 {
		binding = ports[at]
	} else if number, err := strconv.ParseUint(cmp.Or(label, "0"), 10, 16); err == nil {
		binding.Port = int(number)
	} else {
		return netip.Addr{}, 0, fmt.Errorf("the group has no port %q", label)
	}

	inside := cmp.Or(p.run.PortMap[label], binding.Inside())
	switch mode {
	case model.AddressAlloc:
		if !p.scope.Address.IsValid() {
			return netip.Addr{}, 0, errors.New(`address_mode "alloc" needs a network of mode "bridge"`)
		}
		return p.scope.Address, inside, nil
	case model.AddressDriver:
		address := cmp.Or(p.run.Address, p.scope.Address)
		if !address.IsValid() {
			return netip.Addr{}, 0, errors.New(`address_mode "driver" needs a task with an address of its own`)
		}
		return address, inside, nil
	default:
		return binding.IP, binding.Port, nil
	}
}
