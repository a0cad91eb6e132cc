package rawexec

import (
	"testing"

	"caravan/drivers/supervisor/supervisortest"
)

// These tests run the package's other tests again, where processes are held in other ways.

func TestElsewhereWithoutRoot(t *testing.T) { supervisortest.RunWithoutRoot(t) }

func TestElsewhereOnCgroupV2(t *testing.T) { supervisortest.RunOnCgroupV2(t) }
