package consul

import (
	"slices"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/catalog"
	"caravan/model"
)

func (a *API) healthService(c *call.Call) error {
	onlyPassing := flag(c, "passing")
	found, err := a.list(c, c.ID)
	if err != nil {
		return err
	}
	instances := slices.DeleteFunc(found.instances, func(i instance) bool {
		return onlyPassing && catalog.ConsulStatus(i.Checks...) != catalog.ConsulPassing
	})
	entries, err := call.FilterBy(overAnyCheck(c.Text("filter")), render.Each(instances, instance.healthEntry))
	if err != nil {
		return err
	}
	return call.ReplyList(c, entries, call.Itself)
}

func (a *API) healthChecks(c *call.Call) error {
	found, err := a.list(c, c.ID)
	if err != nil {
		return err
	}
	return replyFiltered(c, found.serviceChecks())
}

func (a *API) healthNode(c *call.Call) error {
	found, err := a.listOn(c, c.ID)
	if err != nil {
		return err
	}
	return replyFiltered(c, found.allChecks())
}

func (a *API) healthState(c *call.Call) error {
	const anyState = "any"
	state := c.ID
	if !slices.Contains([]string{anyState, catalog.ConsulPassing, catalog.ConsulWarning, catalog.ConsulCritical}, state) {
		return model.Invalid.Errorf("there is no state %q: use any, passing, warning or critical", state)
	}
	found, err := a.list(c, "")
	if err != nil {
		return err
	}
	return replyFiltered(c, slices.DeleteFunc(found.allChecks(), func(other check) bool { return state != anyState && other.Status != state }))
}
