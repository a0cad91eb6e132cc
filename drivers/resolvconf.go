package drivers

import (
	"fmt"
	"strings"

	"caravan/model"
)

// ResolvConf writes a task's resolv.conf.
func ResolvConf(config model.DNS) string {
	var text strings.Builder
	for _, server := range config.Servers {
		fmt.Fprintln(&text, "nameserver", server)
	}
	if len(config.Searches) > 0 {
		fmt.Fprintln(&text, "search", strings.Join(config.Searches, " "))
	}
	if len(config.Options) > 0 {
		fmt.Fprintln(&text, "options", strings.Join(config.Options, " "))
	}
	return text.String()
}
