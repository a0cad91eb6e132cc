package template

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"caravan/alloc/vault"
	"caravan/internal/bell"
	"caravan/model"
)

// ReadBlocks returns the values of a task's secret blocks, as secret.NAME.KEY. They are read as templates read theirs, and
// it waits likewise: for each block, and for each key that the task's settings name. Expand resolves a block's path.
func ReadBlocks(ctx context.Context, task Task, spec *model.Task, expand func(string) string, source Source) (map[string]string, error) {
	wake := bell.New()
	reads := newReads(source, wake.Ring)
	defer reads.close()
	for waits := (waitReporter{task: &task}); ; {
		r := &rendering{task: &task, reads: reads, budget: newBudget(ctx)}
		values := map[string]string{}
		reads.begin()
		for _, block := range spec.Secrets {
			block.Path = expand(block.Path)
			if err := r.readBlock(block, spec.SecretKeys(block.Name), values); err != nil {
				return nil, fmt.Errorf("secret %q: %s", block.Name, r.secrets.redact(err.Error()))
			}
		}
		reads.end()
		waits.report(r.missing)
		if len(r.missing) == 0 {
			return values, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-wake:
		}
	}
}

func (r *rendering) readBlock(block model.SecretBlock, needed []string, into map[string]string) error {
	items, err := r.itemsOf(block)
	if items == nil {
		return err
	}
	for key, value := range items {
		into["secret."+block.Name+"."+key] = value
	}
	for _, key := range needed {
		if _, found := items[key]; !found {
			r.miss("key " + key + " of secret " + block.Path)
		}
	}
	return nil
}

// itemsOf returns nil if the block's secret is missing.
func (r *rendering) itemsOf(block model.SecretBlock) (map[string]string, error) {
	if block.Provider == model.FromVariables || r.task.Vault == nil {
		stored, err := r.needVariable(variableOf(block))
		if stored == nil {
			return nil, err
		}
		return stored.Items, nil
	}
	found, err := r.secret(block.Path)
	if found == nil {
		return nil, err
	}
	data := found.Data
	if nested, ok := data["data"].(map[string]any); ok && (block.Versioned || data["metadata"] != nil) {
		data = nested
	}
	items := map[string]string{}
	for key, value := range data {
		text, isText := value.(string)
		if !isText {
			encoded, _ := json.Marshal(value) // it came as JSON
			text = string(encoded)
		}
		items[key] = text
	}
	return items, nil
}

// variableOf returns the variable that a block names, or that stands in for its secret.
func variableOf(block model.SecretBlock) string {
	if block.Provider == model.FromVariables {
		return block.Path
	}
	query, _ := vault.NewQuery(block.Path) // a malformed path leads to no variable
	path, _ := standInPath(query)
	return path
}

func isComputed(block model.SecretBlock) bool { return strings.Contains(block.Path, "${") }

// CheckBlock is [Check] for a secret block.
func CheckBlock(block model.SecretBlock, task model.Workload, vaults Vaults) (warnings []string, err error) {
	if isComputed(block) {
		return nil, nil
	}
	c := newChecker(task, vaults)
	if block.Provider == model.FromVariables {
		c.checkVariable(block.Path)
		return c.sortedWarnings(), nil
	}
	query, err := vault.NewQuery(block.Path)
	if err != nil {
		return nil, err
	}
	c.checkSecret(query)
	return c.sortedWarnings(), nil
}

// BlocksDependOn is [DependsOn] for a task's secret blocks.
func BlocksDependOn(blocks []model.SecretBlock, task model.Workload, key model.VariableKey) bool {
	r := &rendering{task: &Task{Workload: task}}
	return task.MayRead(key) && slices.ContainsFunc(blocks, func(block model.SecretBlock) bool {
		named, _ := r.exactKey(variableOf(block))
		return isComputed(block) || named.Path == key.Path
	})
}
