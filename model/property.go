package model

import (
	"maps"
	"strings"
)

// Property resolves the name inside a reference such as ${attr.cpu.arch}, ${meta.rack} or ${node.class}.
func (n *NodeState) Property(name string) (value string, ok bool) {
	switch name {
	case "node.unique.id":
		return string(n.ID), true
	case "node.unique.name":
		return n.Name, true
	case "node.datacenter":
		return n.Datacenter, true
	case "node.class":
		return n.Class, true
	case "node.pool":
		return n.Pool, true
	case "node.region":
		return Region, true
	}
	if key, isAttr := strings.CutPrefix(name, "attr."); isAttr {
		value, ok = n.Attributes[key]
		return value, ok
	}
	key, isMeta := strings.CutPrefix(name, "meta.")
	if !isMeta {
		return "", false
	}
	if set, overridden := n.Control.Meta[key]; overridden {
		if set == nil {
			return "", false
		}
		return *set, true
	}
	value, ok = n.Meta[key]
	return value, ok
}

// EffectiveMeta returns the config's meta with the operators' changes applied.
func (n *NodeState) EffectiveMeta() map[string]string {
	meta := make(map[string]string, len(n.Meta)+len(n.Control.Meta))
	maps.Copy(meta, n.Meta)
	for key, value := range n.Control.Meta {
		if value == nil {
			delete(meta, key)
		} else {
			meta[key] = *value
		}
	}
	return meta
}

// Region is the name of the one region that a cluster is.
const Region = "global"
