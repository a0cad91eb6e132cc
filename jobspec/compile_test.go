package jobspec_test

import (
	"io/fs"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/jobspec"
	"caravan/model"
)

func TestDefaults(t *testing.T) {
	job := parts{}.compile(t)
	equal(t, job.Key, model.JobKey{Namespace: "default", ID: "j"})
	equal(t, []any{job.Type, job.Priority, job.Datacenters, job.NodePool}, []any{model.Service, 50, []string{"*"}, "default"})
	health := model.HealthRule{Source: model.HealthByChecks, MinTime: 10 * time.Second, Deadline: 5 * time.Minute}
	equal(t, job.Groups[0], &model.Group{
		Name:       "g",
		Count:      1,
		Update:     &model.Update{MaxParallel: 1, Health: health, ProgressDeadline: 10 * time.Minute, Stagger: 30 * time.Second},
		Migrate:    model.Migrate{MaxParallel: 1, Health: health},
		Reschedule: model.Reschedule{Unlimited: true, Delay: 30 * time.Second, DelayFunction: model.ExponentialDelay, MaxDelay: time.Hour},
		Disconnect: model.Disconnect{Replace: true, Survivor: model.BestScore},
		Disk:       model.EphemeralDisk{SizeMB: 300},
		Network:    model.Network{Mode: model.HostNetworking},
		RunDigest:  job.Groups[0].RunDigest,
		Tasks: []*model.Task{{
			Name:        "t",
			Driver:      model.Docker,
			Config:      []byte("{}"),
			Resources:   model.TaskResources{CPU: 100, MemoryMB: 300},
			Restart:     model.Restart{Attempts: 2, Interval: 30 * time.Minute, Delay: 15 * time.Second, Mode: model.RestartThenFail},
			KillTimeout: 5 * time.Second,
			Logs:        model.Logs{MaxFiles: 10, MaxFileSizeMB: 10},
		}},
	})
}

func TestSettingsFoldIntoTheGroup(t *testing.T) {
	group := parts{
		job: `update { canary = 2 }|constraint { distinct_hosts = true }|constraint { distinct_hosts = false }`,
		group: `update { max_parallel = 3 }|restart { attempts = 7 }|max_client_disconnect = "1h"|scaling {|min = 4|max = 5|}|` +
			`constraint {|attribute = "${attr.consul.version}"|semver = ">= 1.8"|}`,
		task: `restart { delay = "1s" }|constraint {|attribute = "${node.class}"|operator = "not"|value = "a"|}|` +
			`resources {|network {|port "p" {}|}|}|service {|port = "p"|check {|type = "tcp"|interval = "2s"|timeout = "1s"|}|}|` +
			`template {|data = "x"|destination = "x"|perms = "4750"|}`,
	}.compile(t).Groups[0]
	restart := group.Tasks[0].Restart
	equal(t, []any{group.Count, group.SubmittedCount, group.Update.Canary, group.Update.MaxParallel, restart.Attempts, restart.Delay},
		[]any{4, (*int)(nil), 2, 3, 7, time.Second})
	equal(t, group.Disconnect.LostAfter, time.Hour)
	equal(t, group.Tasks[0].Templates[0].Perms, fs.ModeSetuid|0o750)
	equal(t, group.Constraints, []model.Constraint{
		{Operator: model.DistinctHosts, Right: "true", JobWide: true},
		{Left: "${node.class}", Operator: model.NotEqual, Right: "a"},
	})
	equal(t, group.Network.Ports, []model.Port{{Label: "p", Task: "t", HostNetwork: "default"}})
	equal(t, group.Services, []model.ServiceSpec{{
		Name: "j-g-t", Task: "t", Provider: "consul", Port: "p", AddressMode: model.AddressAuto,
		Checks: []model.Check{{
			Name: `service: "j-g-t" check`, Type: model.TCPCheck, Task: "t", Port: "p", AddressMode: model.AddressHost,
			Interval: 2 * time.Second, Timeout: time.Second, InitialStatus: model.CheckPending, OnUpdate: model.RequireHealthy,
		}},
	}})
}

func TestCompileLeavesItsInputAlone(t *testing.T) {
	job := shop(t)
	compiled := compile(t, job)
	equal(t, job, shop(t))
	equal(t, compiled.Groups[0].SubmittedCount, new(2))
	equal(t, compiled.Groups[0].Services[0].Name, "shop-front")
}

func TestCronLinesOfFiveSixAndSevenFields(t *testing.T) {
	job := parts{job: `type = "batch"|periodic { crons = ["0-30/5 9-17 * jan-jun mon-fri", "0 0 1 * * 2030-2031", "*/5 * * * * * *"] }`}.compile(t)
	equal(t, job.Periodic, &model.Periodic{
		Enabled: true, TimeZone: "UTC", Crons: []string{"0-30/5 9-17 * jan-jun mon-fri", "0 0 1 * * 2030-2031", "*/5 * * * * * *"},
	})
}

func TestWhichGroupsArePresumedToHoldData(t *testing.T) {
	for p, want := range map[parts]bool{
		{group: `ephemeral_disk { migrate = true }`}:                                     true,
		{group: `volume "v" { source = "v" }`}:                                           true,
		{group: `volume "v" {|source = "v"|read_only = true|}`}:                          false,
		{task: `config { volumes = ["/var/run/docker.sock:/s", "/dev/dri:/d"] }`}:        false,
		{group: `ephemeral_disk { sticky = true }|meta { caravan_data = "disposable" }`}: false,
		{task: `config { volumes = ["/srv:/srv"] }`}:                                     true,
		{task: `config { volumes = ["../../x:/srv"] }`}:                                  true,
		{task: `config { volumes = ["${meta.dir}:/srv"] }`}:                              true,
		{task: `config { volumes = ["/srv:/srv:z,ro", "local/a:/a"] }`}:                  false,
		{task: `config {|volume_driver = "local"|volumes = ["db:/db"]|}`}:                true,
		{task: `config {|mount { source = "db" }|}`}:                                     true,
		{task: `config { mounts = [{ type = "bind", source = "local" }] }`}:              false,
		{task: `config { mounts = [{ source = "/etc", readonly = true }] }`}:             false,
		{task: `config { mounts = [{ type = "tmpfs", target = "/scratch" }] }`}:          false,
	} {
		job := p.compile(t)
		if got := job.PresumedData(job.Groups[0]) != model.NoData; got != want {
			t.Errorf("%v: got %v", p, got)
		}
	}
}

func TestDigests(t *testing.T) {
	type changed struct{ Job, Run bool }
	neither, inPlace, replaced := changed{}, changed{Job: true}, changed{true, true}
	base := parts{}.compile(t)
	for p, want := range map[parts]changed{
		{group: "count = 5"}:                                      neither,
		{task: "env {}|resources { cpu = 100 }"}:                  neither,
		{job: "priority = 9|update { canary = 1 }"}:               inPlace,
		{job: "constraint { distinct_hosts = true }"}:             inPlace,
		{group: `scaling { max = 3 }|service { tags = ["a"] }`}:   inPlace,
		{task: `restart { attempts = 1 }|kill_timeout = "1s"`}:    inPlace,
		{task: `logs { max_files = 1 }|shutdown_delay = "1s"`}:    inPlace,
		{job: "meta { a = 1 }"}:                                   replaced,
		{group: `network {|port "p" {}|}`}:                        replaced,
		{group: `ephemeral_disk { size = 500 }`}:                  replaced,
		{task: `config { image = "b" }`}:                          replaced,
		{task: `env { A = "" }`}:                                  replaced,
		{task: `resources { memory = 10 }`}:                       replaced,
		{task: `logs { disabled = true }`}:                        replaced,
		{task: `lifecycle { hook = "poststart" }`}:                replaced,
		{task: `template {|data = "a"|destination = "local/a"|}`}: replaced,
	} {
		job := p.compile(t)
		if got := (changed{job.Digest != base.Digest, job.Groups[0].RunDigest != base.Groups[0].RunDigest}); got != want {
			t.Errorf("%v: changed %+v, want %+v", p, got, want)
		}
	}
}

func TestAJobThatIsReadBackCompilesToItself(t *testing.T) {
	job := compile(t, shop(t))
	exported, err := jobspec.DecodeJSON([]byte(toJSON(t, readBack(t, job))))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, compile(t, exported), job)
}

func TestReadBackShowsWhatChangedSinceTheSubmit(t *testing.T) {
	job := parts{job: `type = "batch"|periodic { crons = ["@daily"] }|parameterized {}`}.compile(t)
	job.Key.ID, job.Parent, job.Periodic, job.Meta = "j/dispatch-1", "j", nil, map[string]string{"a": "b"}
	job.Version, job.Stopped, job.Groups[0].Count = 3, true, 8
	job.Registered, job.CreateIndex, job.ModifyIndex = 10, 20, 30
	job.Dispatch, job.Tag = &model.Dispatch{Payload: []byte("hi")}, &model.VersionTag{Name: "good"}
	out := readBack(t, job)
	equal(t, toJSON(t, []any{
		out.ID, out.ParentID, out.Periodic, out.Meta, out.Version, out.Stop, out.TaskGroups[0].Count,
		out.CreateIndex, out.JobModifyIndex, out.ModifyIndex, out.Dispatched, string(out.Payload), out.VersionTag.Name,
	}), `["j/dispatch-1","j",null,{"a":"b"},3,true,8,10,20,30,true,"hi","good"]`)
}

func BenchmarkCompile(b *testing.B) {
	small := parts{task: `config {|command = "/bin/sleep"|args = ["9"]|}|env { A = "b" }`}.source()
	for name, job := range map[string]*api.Job{"small": parse(b, small, jobspec.Options{}).Job, "shop": shop(b)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				compile(b, job)
			}
		})
	}
}
