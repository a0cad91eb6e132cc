package verb

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2/gohcl"

	"caravan/jobspec/expr"
)

// maxSpec bounds what is read for a specification. The agent's own limits are far lower, and are those that count.
const maxSpec = 4 << 20

// Syntax is the language of a file.
type Syntax string

// The syntaxes.
const (
	EitherSyntax Syntax = "" // it is told from the file's contents
	JSON         Syntax = "json"
	HCL          Syntax = "hcl"
)

// ReadSpec reads the specification of one thing, such as a variable, from a file or, for "-", the standard input.
// The fields of Spec have their names in JSON and their tags in HCL. A setting that it lacks is refused.
func ReadSpec[Spec any](ctx context.Context, c *Call, path string, syntax Syntax) (*Spec, error) {
	source, err := c.Text(ctx, path, maxSpec)
	if err != nil {
		return nil, err
	}
	spec := new(Spec)
	if syntax == JSON || syntax == EitherSyntax && expr.IsJSON(source) {
		decoder := json.NewDecoder(bytes.NewReader(source))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(spec); err != nil {
			return nil, fmt.Errorf("%s is not the JSON that this command takes: %w", path, err)
		}
		if len(bytes.TrimSpace(source[decoder.InputOffset():])) > 0 {
			return nil, fmt.Errorf("%s goes on after its first JSON object; put each in a file of its own", path)
		}
		return spec, nil
	}
	body, err := expr.ParseSettings(path, source)
	if err != nil {
		return nil, err
	}
	return spec, errors.Join(gohcl.DecodeBody(body, nil, spec).Errs()...)
}
