package systemd

import (
	"testing"

	"caravan/internal/rig"
)

func TestAnUninstallNeitherStrandsNorDeletesDataUnasked(t *testing.T) {
	t.Parallel()
	n := node{rig.NewLAN(t).Boot(needMedia(t)), t}
	n.Run("/media/new/agent install; agent job run /media/keeper.nomad.hcl")
	n.refuses("agent uninstall", "the sticky disk of keeper.keeper[0]", "-leave-data")
	n.refuses("agent uninstall -purge -yes -leave-data", "-delete-data")
	n.Run("systemctl is-active caravan; agent uninstall -leave-data")
	n.refuses("agent uninstall -purge -yes -force", "the sticky disk of keeper.keeper[0]", "-delete-data")
	n.prints("cat /var/lib/caravan/data/*/files/alloc/data/table", "rows")
	n.Run("agent uninstall -purge -yes -delete-data")
	n.hasOnly()
}
