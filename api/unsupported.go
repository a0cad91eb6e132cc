package api

import (
	"net/http"
	"strings"

	"caravan/api/internal/call"
)

// unsupported explains a path that belongs to a part of Nomad which Caravan does without. It is nil for other paths.
func unsupported(path string) error {
	for _, part := range []struct{ prefixes, sentence string }{
		{"acl", "Caravan has no ACL policies; it has tokens with three roles: see `agent token create -help`"},
		{"volume/host/register", "Caravan registers no folders as volumes; declare a host_volume in the node's config, or use `agent volume create`"},
		{"volumes/claim volumes/claims", "Caravan keeps no claims: all work stays with its data; see `agent volume status` and `agent job move`"},
		{"volume/csi volumes/external volumes/snapshot plugin plugins", "Caravan has no CSI; use a volume with type = \"host\""},
		{"operator/snapshot", "Caravan has no Raft snapshots; use `agent snapshot save` and `agent snapshot restore`"},
		{"operator", "Caravan has no servers, and so no Raft, autopilot or keyring to operate"},
		{"agent/join agent/servers", "Caravan's nodes join by the cluster block of their config, not through the API"},
		{"agent/force-leave", "Caravan has no servers to remove; use `agent node forget NAME` for a node that is gone"},
		{"agent/monitor", "Caravan does not stream the agent's log; read it with `journalctl -u caravan`"},
		{"quota quotas quota-usages sentinel recommendation recommendations", "Caravan has none of Nomad Enterprise's features"},
		{"deployment/unblock", "Caravan has no multi-region deployments, so none is ever blocked"},
		{"evaluations", "Caravan does not delete evaluations on request: they are only receipts, and hold up no work"},
		{"jobs/statuses", "Caravan lacks this endpoint of Nomad's web UI; /v1/jobs lists each job with its summary"},
		{"service", "Caravan's catalog lists exactly what runs, so an entry cannot be changed; stop its alloc instead"},
		{"node/pool node/pools", "Caravan's node pools are not created or deleted: one exists while a node or a job names it"},
	} {
		for prefix := range strings.FieldsSeq(part.prefixes) {
			if strings.HasPrefix(path+"/", "/v1/"+prefix+"/") {
				return notImplemented(part.sentence)
			}
		}
	}
	return nil
}

func notImplemented(sentence string) error {
	return &call.Error{Status: http.StatusNotImplemented, Message: sentence}
}
