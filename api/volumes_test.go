package api

import (
	"net/http"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
)

func volumeVerbs(n stockCLI, nodes []*testNode) {
	const spec = `type = "host"
name = "rows"
plugin_id = "mkdir"
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
constraint {
  attribute = "${attr.kernel.name}"
  value     = "linux"
}
parameters = { mode = "0750" }
`
	n.write("rows.hcl", spec)
	n.ok("volume create rows.hcl", "Created host volume rows")
	id := get[[]nomad.HostVolumeStub](nodes[0].client, "/v1/volumes?type=host")[0].ID
	n.ok("volume status", id[:8]+` +rows +default +mkdir`)
	n.write("rows.hcl", spec+`capacity_min = "1MiB"`+"\n"+`capacity_max = "2MiB"`)
	n.ok("volume create -id "+id[:8]+" rows.hcl", id, "capacity_max: has no effect")
	equal(n.t, "capacity_min", get[nomad.HostVolume](nodes[0].client, "/v1/volume/host/"+id).RequestedCapacityMinBytes, 1<<20)

	nodes[0].run(shellFile("db", "exec sleep 1000", parts{group: `volume "v" {
      type   = "host"
      source = "rows"
      sticky = true
    }`}))
	a := nodes[0].awaitAllocs("db", 1, "running")[0]
	n.ok("volume status "+id[:8], `State += ready`, a.ID[:8])
	n.ok("volume status -type host -verbose "+id, `single-node-writer`)
	n.ok("node status -verbose "+a.NodeID, `rows`)
	n.exits(1, "volume delete -type host "+id, "in use by db.g")
	nodes[0].stop("db")
	await(nodes[0].client, "/v1/volume/host/"+id, func(v nomad.HostVolume) bool { return len(v.Allocations) == 0 })
	n.ok("volume delete -type host "+id[:8], "Successfully deleted")
	n.ok("volume status -type host", "No dynamic host volumes")
}

func TestDataIsAsSecretAsAnAllocsFiles(t *testing.T) {
	nodes := start(t, 2)
	n := nodes[0]
	put[nomad.HostVolumeCreateResponse](n.client, "/v1/volume/host/create",
		nomad.HostVolumeCreateRequest{Volume: &nomad.HostVolume{Name: "rows", NodeID: string(nodes[1].agent.ID())}})
	as := func(request wire.TokenRequest) client { return n.overTCP(n.token(request).Secret) }
	reader, deployer := as(wire.TokenRequest{Role: wire.ReadOnly}), as(wire.TokenRequest{Role: wire.Deploy})
	path := wire.Path(wire.TarPath, get[[]wire.Data](reader, wire.DataPath)[0].ID)

	reader.expect(http.StatusForbidden, "deploy role", http.MethodGet, path, nil)
	tar := deployer.expect(http.StatusOK, "ustar", http.MethodGet, path, nil).text
	deployer.expect(http.StatusForbidden, "-raw-exec", http.MethodPut, path, tar)
	as(wire.TokenRequest{Role: wire.Deploy, RawExec: true}).expect(http.StatusOK, "", http.MethodPut, path, tar)
	n.expect(http.StatusBadRequest, "is as it was", http.MethodPut, path, strings.Repeat("x", 1024))
}

func TestAGroupGetsNoMoreThanAVolumesCapabilitiesAllow(t *testing.T) {
	n := start(t, 1)[0]
	put[nomad.HostVolumeCreateResponse](n.client, "/v1/volume/host/create", nomad.HostVolumeCreateRequest{Volume: &nomad.HostVolume{
		Name: "rows", RequestedCapabilities: []*nomad.HostVolumeCapability{{AccessMode: nomad.HostVolumeAccessModeSingleNodeReader}},
	}})
	asks := func(readOnly string) string {
		return shellFile("db", "exec sleep 1000", parts{group: "volume \"v\" {\ntype = \"host\"\nsource = \"rows\"\nread_only = " + readOnly + "\n}"})
	}
	n.run(asks("false"))
	n.expect(http.StatusOK, "has no capability", http.MethodGet, wire.Path(wire.WhyPath, "db"), nil)
	n.run(asks("true"))
	n.awaitAllocs("db", 1, "running")
	n.stop("db")
}
