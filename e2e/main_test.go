// Package e2e_test drives the real binary through its command line, as its users do.
package e2e_test

import (
	"os"
	"testing"

	"caravan/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
