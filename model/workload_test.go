package model

import "testing"

func TestMayRead(t *testing.T) {
	child := Workload{Job: JobKey{Namespace: "prod", ID: "etl/dispatch-1-ab"}, Group: "g", Task: "t"}
	for path, want := range map[string]bool{
		"nomad/jobs": true, "nomad/jobs/etl": true, "nomad/jobs/etl/g": true, "nomad/jobs/etl/g/t": true,
		"consul": true, "consul/a/b": true,
		"nomad/jobs/etl2": false, "nomad/jobs/etl/h": false, "nomad/jobs/etl/g/u": false, "nomad/jobs/etl/g/t/x": false,
		"consulate": false, "other": false,
	} {
		if child.MayRead(VariableKey{Namespace: "prod", Path: path}) != want {
			t.Errorf("%s: want %v", path, want)
		}
		if child.MayRead(VariableKey{Namespace: "default", Path: path}) {
			t.Errorf("%s can be read from another namespace", path)
		}
	}
}

func TestShareCoversWholeSegments(t *testing.T) {
	task := Workload{Job: JobKey{Namespace: "prod", ID: "web"}, Shared: []string{"shop/db"}}
	for path, want := range map[string]bool{"shop/db": true, "shop/db/replica": true, "shop/db-admin": false, "shop": false} {
		if task.MayRead(VariableKey{Namespace: "prod", Path: path}) != want || task.MayRead(VariableKey{Namespace: "default", Path: path}) {
			t.Errorf("%s: want %v, and only in its own namespace", path, want)
		}
	}
}
