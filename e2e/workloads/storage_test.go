package workloads_test

import (
	"fmt"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

func TestUnprivilegedContainerUsesItsFiles(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "")
	s.Client = block(`host_volume "out"`, fmt.Sprintf("path = %q", s.cluster.Out))
	s.start().setWord("files", "secret")
	files := job{name: "files", batch: true, group: block(`volume "out"`, `type = "host"`, `source = "out"`), tasks: []task{{
		image:  busybox,
		script: "set -e; touch /local/a /secrets/b /alloc/data/c; test -s /secrets/nomad_token; echo $(id -u) $(cat /secrets/word /local/payload) > /out/seen",
		more: `user = "1234"` + "\n" + template("secrets/word", wordOf("files")+" ") + block("identity", "file = true") +
			block("dispatch_payload", `file = "payload"`) + block("volume_mount", `volume = "out"`, `destination = "/out"`),
	}}}
	s.RunJob(strings.Replace(files.String(), "{", "{\n"+block("parameterized", `payload = "required"`), 1))
	s.Run("job", "dispatch", "files", s.cluster.Write("payload", "parcel"))
	s.awaitLines("seen", "1234 secret parcel")
}

func TestDataMigratesOnADrain(t *testing.T) {
	t.Parallel()
	s := plainSite(t, 2).start()
	first := s.launch(job{name: "keeper", disk: "migrate = true\nsticky = true", tasks: []task{{
		script: "echo $NOMAD_ALLOC_ID >> ../alloc/data/owners; cat ../alloc/data/owners; " + idle,
	}}}, "running")
	s.awaitLog(first, "main", first)
	from := s.AwaitAllocs("keeper", "running", 1)[0].NodeName
	s.Run("node", "drain", "-enable", "-yes", from)
	s.AwaitAllocs("keeper", "complete", 1)
	second := s.AwaitAllocs("keeper", "running", 1)[0]
	s.must(harness.Equal(second.NodeName == from, false))
	s.awaitLog(second.ID, "main", first+"\n"+second.ID)
}

func TestAContainerIsPausedForAnExport(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	id := s.launch(job{name: "busy", disk: "sticky = true", tasks: []task{{
		// The file never stops changing, and an export refuses a file that changes under it.
		image: busybox, script: "cd /alloc/data; head -c 20000000 /dev/urandom > big; echo writing; " +
			"while :; do echo x >> big; done & " + idle,
	}}}, "running")
	s.awaitLog(id, "main", "writing")
	s.Run("volume", "export", "-pause", "busy.g[0]", "busy.tar")
	s.must(harness.Contains(s.Run("alloc", "exec", id, "echo", "thawed"), "thawed"))
	s.Run("job", "stop", "busy")
}
