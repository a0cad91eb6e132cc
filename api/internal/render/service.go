package render

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
)

// Registration converts an entry of the catalog.
func Registration(e model.Endpoint) *nomad.ServiceRegistration {
	return &nomad.ServiceRegistration{
		ID: e.ID, ServiceName: e.Name, Namespace: e.Alloc.Job.Namespace, Tags: append([]string{}, e.Tags...),
		NodeID: string(e.Node.ID), Datacenter: e.Node.Datacenter, JobID: e.Alloc.Job.ID, AllocID: string(e.Alloc.ID),
		Address: e.Address, Port: e.Port,
		CreateIndex: uint64(e.Alloc.Report.CreateIndex), ModifyIndex: uint64(e.Alloc.Report.ModifyIndex),
	}
}

// Catalog groups entries by namespace and service. It reorders them.
func Catalog(registrations []*nomad.ServiceRegistration) []*nomad.ServiceRegistrationListStub {
	slices.SortFunc(registrations, func(a, b *nomad.ServiceRegistration) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.ServiceName, b.ServiceName), strings.Compare(a.ID, b.ID))
	})
	var (
		catalog   = []*nomad.ServiceRegistrationListStub{}
		namespace *nomad.ServiceRegistrationListStub
		service   *nomad.ServiceRegistrationStub
		tagged    = map[string]*nomad.ServiceRegistrationStub{} // the last service that was given each tag
	)
	for _, r := range registrations {
		if namespace == nil || namespace.Namespace != r.Namespace {
			namespace, service = &nomad.ServiceRegistrationListStub{Namespace: r.Namespace}, nil
			catalog = append(catalog, namespace)
		}
		if service == nil || service.ServiceName != r.ServiceName {
			service = &nomad.ServiceRegistrationStub{ServiceName: r.ServiceName, Tags: []string{}}
			namespace.Services = append(namespace.Services, service)
		}
		for _, tag := range r.Tags {
			if tagged[tag] != service {
				tagged[tag] = service
				service.Tags = append(service.Tags, tag)
			}
		}
	}
	return catalog
}

// Checks returns the latest result of each of an alloc's checks.
func Checks(a *model.Alloc, services []model.ServiceInstance) nomad.AllocCheckStatuses {
	checks := nomad.AllocCheckStatuses{}
	for _, service := range services {
		for i, result := range service.Checks {
			check := nomad.AllocCheckStatus{
				ID: derivedID(service.ID, result.Name, strconv.Itoa(i)), Check: result.Name, Mode: "healthiness",
				Group: a.Name(), Task: service.Task, Service: service.Name,
				Status: string(result.Status), StatusCode: result.StatusCode, Output: result.Output,
				Timestamp: max(result.Since.Unix(), 0),
			}
			if result.OnUpdate == model.IgnoreCheck {
				check.Mode = "readiness"
			}
			checks[check.ID] = check
		}
	}
	return checks
}
