package view

import (
	"fmt"

	"caravan/cmd/agent/internal/screen"
	"caravan/model"
)

// InNamespace returns the words that say where a change went, or none for the default namespace.
func InNamespace(namespace string) string {
	return screen.If(namespace != "" && namespace != model.DefaultNamespace, fmt.Sprintf(" in namespace %q", namespace))
}
