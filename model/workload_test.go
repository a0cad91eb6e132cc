package model

import "testing"

func TestMayRead(t *testing.T) {
	child := Workload{JobKey{Namespace: "prod", ID: "etl/dispatch-1-ab"}, "g", "t"}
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
