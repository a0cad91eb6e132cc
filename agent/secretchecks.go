package agent

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"caravan/alloc/confine"
	"caravan/alloc/template"
	"caravan/jobspec"
	"caravan/model"
	"caravan/store"
)

// secretSources is what a job's checks know of the cluster that it is for. The zero value is for an unknown one.
type secretSources struct {
	// store is nil if the cluster is unknown.
	store *store.Store
	// withVault and withoutVault name a node of each sort, if there is one.
	withVault, withoutVault string
}

func (a *Agent) secretSources() secretSources {
	sources := secretSources{store: a.store}
	for _, node := range a.members() {
		if node.HasVault {
			sources.withVault = node.Name
		} else {
			sources.withoutVault = node.Name
		}
	}
	return sources
}

// members lists this node and those on the roster, by name.
func (a *Agent) members() []*model.NodeState {
	nodes := slices.DeleteFunc(store.Get(a.store, (*store.View).Nodes), func(n *model.NodeState) bool { return n.Member == nil && n.ID != a.ID() })
	slices.SortFunc(nodes, func(a, b *model.NodeState) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func (s secretSources) vaults(task *model.Task) template.Vaults {
	switch {
	case s.store == nil:
		return template.Vaults{}
	case s.withVault == "":
		return template.Vaults{WhyStandIns: "none is configured"}
	case task.Vault == nil:
		return template.Vaults{WhyStandIns: "the task has no vault block", Unexpected: true}
	case s.withoutVault != "":
		return template.Vaults{WhyStandIns: "it may run on node " + s.withoutVault + ", which has none", Unexpected: true}
	}
	return template.Vaults{}
}

// check finds what is wrong with a task's identities, its vault and secret blocks, and its templates.
func (s secretSources) check(reader model.Workload, task *model.Task) (warnings, errors jobspec.Problems) {
	note := func(setting string, doubts []string, err error) {
		for _, doubt := range doubts {
			warnings = append(warnings, jobspec.Problem{Path: setting, Message: doubt})
		}
		if err != nil {
			errors = append(errors, jobspec.Problem{Path: setting, Message: err.Error()})
		}
	}
	if s.store != nil {
		reader.Shared = store.Get(s.store, func(v *store.View) []string { return v.SharedWith(reader.Job) })
	}
	vaults := s.vaults(task)
	for _, id := range task.AllIdentities() {
		if id.Filepath != "" {
			note("identity.filepath", nil, confine.Check(task.Name, id.Filepath, true))
		}
	}
	if task.Vault != nil && vaults.WhyStandIns != "" && mayUseToken(task) {
		note("vault", []string{"a token needs a real Vault, but " + vaults.WhyStandIns + ": the task starts without VAULT_TOKEN or secrets/vault_token"}, nil)
	}
	for _, block := range task.Secrets {
		doubts, err := template.CheckBlock(block, reader, vaults)
		note(fmt.Sprintf("secret[%q]", block.Name), doubts, err)
	}
	for i, spec := range task.Templates {
		doubts, err := template.Check(spec, reader, vaults)
		note(fmt.Sprintf("template[%d]", i), doubts, err)
	}
	return warnings, errors
}

// mayUseToken reports whether a task's vault block seems to be for the task itself: either its settings name the token, or
// they read no secret that the block could be for.
func mayUseToken(task *model.Task) bool {
	settings, _ := json.Marshal([]any{task.Config, task.Env, task.Templates, task.Artifacts}) // all are plain data
	namesToken := regexp.MustCompile(`(?i)vault_token`).Match(settings)
	callsVault := regexp.MustCompile("\\b(secrets?|pkiCert) +(\\\\\"|[($`.])").Match(settings)
	hasBlock := slices.ContainsFunc(task.Secrets, func(block model.SecretBlock) bool { return block.Provider == model.FromVault })
	return namesToken || !callsVault && !hasBlock
}

// NeedAllUpgraded refuses something that a node of the first release would get wrong, while the cluster has one.
func (a *Agent) NeedAllUpgraded(what string) error {
	for _, node := range a.members() {
		if node.Schema < model.SecretsSchema {
			return model.Invalid.Errorf("%s needs this release on every node: upgrade node %s first, or forget it if it is gone", what, node.Name)
		}
	}
	return nil
}

// CheckUpgraded refuses a job whose credentials a node of the first release would drop without a word.
func (a *Agent) CheckUpgraded(job *model.Job) error {
	for _, group := range job.Groups {
		for _, task := range group.Tasks {
			if task.Vault != nil || len(task.Secrets) > 0 || len(task.FurtherIdentities()) > 0 {
				return a.NeedAllUpgraded("a vault block, a secret block or an identity with a name or a ttl")
			}
		}
	}
	return nil
}
