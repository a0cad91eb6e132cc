package firewall

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/google/nftables"
)

// legacyInUse reports whether the host has rules of iptables-legacy, as Ubuntu 20.04 does. nftables does not see those.
func legacyInUse() bool {
	tables, _ := os.ReadFile("/proc/net/ip_tables_names") // the file comes with the module
	return slices.Contains(strings.Fields(string(tables)), "filter")
}

func (e Exception) ensureLegacy() error {
	listing, err := e.listLegacy()
	dropsTheRest, hasRules := strings.Contains(listing, " DROP\n"), strings.Contains(listing, "\n-A ")
	if err != nil || e.isListed(listing) || !e.isNeeded(dropsTheRest, hasRules) {
		return err
	}
	if e.First {
		return e.changeLegacy("-I")
	}
	return e.changeLegacy("-A")
}

func (e Exception) removeLegacy() error {
	listing, err := e.listLegacy()
	if err != nil || !e.isListed(listing) {
		return err
	}
	return e.changeLegacy("-D")
}

func (e Exception) isListed(listing string) bool {
	return slices.Contains(strings.Fields(strings.ReplaceAll(listing, `"`, "")), e.Comment)
}

func (e Exception) listLegacy() (string, error) {
	if !legacyInUse() {
		return "", nil
	}
	return e.runLegacy("-S")
}

func (e Exception) changeLegacy(verb string) (failure error) {
	for _, match := range e.Legacy {
		_, err := e.runLegacy(verb, append(strings.Fields(match), "-m", "comment", "--comment", e.Comment, "-j", "ACCEPT")...)
		failure = errors.Join(failure, err)
	}
	return failure
}

func (e Exception) runLegacy(verb string, rule ...string) (string, error) {
	chain := "INPUT"
	if *e.Hook == *nftables.ChainHookForward {
		chain = "FORWARD"
	}
	output, err := exec.Command("iptables-legacy", append([]string{"--wait", "5", verb, chain}, rule...)...).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return "", nil // then nothing has made such rules either
	} else if err != nil {
		return "", fmt.Errorf("iptables-legacy %s %s: %w: %s", verb, chain, err, bytes.TrimSpace(output))
	}
	return string(output), nil
}
