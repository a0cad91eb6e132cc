package render

import (
	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
)

// Variable converts a variable.
func Variable(v *model.Variable) *nomad.Variable {
	return &nomad.Variable{
		Namespace: v.Key.Namespace, Path: v.Key.Path, Items: v.Items,
		CreateIndex: uint64(v.CreateIndex), ModifyIndex: uint64(v.ModifyIndex),
		CreateTime: nanos(v.Created), ModifyTime: nanos(v.Modified),
	}
}

// VariableStub returns a variable without its items.
func VariableStub(v *model.Variable) *nomad.VariableMetadata { return Variable(v).Metadata() }

// Namespace converts a namespace.
func Namespace(n *model.Namespace) *nomad.Namespace {
	return &nomad.Namespace{
		Name: n.Name, Description: n.Description, Meta: n.Meta,
		CreateIndex: uint64(n.CreateIndex), ModifyIndex: uint64(n.ModifyIndex),
	}
}
