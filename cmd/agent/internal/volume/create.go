package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/docker/go-units"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
)

func createCommand() *cli.Command {
	return verb.Verb{
		Name: "create", Args: "FILE", Summary: "Make a volume on a node, from which it can move with its work",
		Details: "FILE is the spec of one of Nomad's dynamic host volumes, or - for the standard input. The shortest is:\n\n" +
			"  type = \"host\"\n  name = \"rows\"",
		Examples: []string{"volume create rows.volume.hcl", "volume create -node n2 rows.volume.hcl"},
		Flags: []cli.Flag{
			verb.String("node", "make it on this `NODE`, whatever the file says"),
			verb.String("id", "change the spec of the volume with this name or ID, and make none"),
			verb.Bool("detach", "has no effect: a volume is ready when the command returns"), verb.Verbose(),
		},
		Exclusive:    [][]string{{"node", "id"}},
		AnyNamespace: true,
		Run:          create,
	}.Command()
}

// spec is a volume in a file. Its parameters may be written as a block or as a map.
type spec struct {
	Type        string `hcl:"type" json:"type"`
	ID          string `hcl:"id,optional" json:"id"`
	Name        string `hcl:"name" json:"name"`
	Namespace   string `hcl:"namespace,optional" json:"namespace"`
	PluginID    string `hcl:"plugin_id,optional" json:"plugin_id"`
	NodeID      string `hcl:"node_id,optional" json:"node_id"`
	NodePool    string `hcl:"node_pool,optional" json:"node_pool"`
	CapacityMin string `hcl:"capacity_min,optional" json:"capacity_min"`
	CapacityMax string `hcl:"capacity_max,optional" json:"capacity_max"`

	Capabilities []struct {
		AccessMode     nomad.HostVolumeAccessMode     `hcl:"access_mode,optional" json:"access_mode"`
		AttachmentMode nomad.HostVolumeAttachmentMode `hcl:"attachment_mode,optional" json:"attachment_mode"`
	} `hcl:"capability,block" json:"capability"`
	Constraints []struct {
		Attribute string `json:"attribute"`
		Operator  string `hcl:"operator,optional" json:"operator"`
		Value     string `json:"value"`
		// In HCL these two may hold references to a node's properties, which must not be evaluated here.
		Left  *hcl.Attribute `hcl:"attribute,optional" json:"-"`
		Right *hcl.Attribute `hcl:"value,optional" json:"-"`
	} `hcl:"constraint,block" json:"constraint"`
	Parameters      map[string]string `hcl:"parameters,optional" json:"parameters"`
	ParametersBlock *struct {
		Parameters map[string]string `hcl:",remain"`
	} `hcl:"parameters,block" json:"-"`
}

func (s *spec) volume() (*nomad.HostVolume, error) {
	least, minErr := parseSize("capacity_min", s.CapacityMin)
	most, maxErr := parseSize("capacity_max", s.CapacityMax)
	volume := &nomad.HostVolume{
		ID: s.ID, Name: s.Name, Namespace: s.Namespace, PluginID: s.PluginID, NodeID: s.NodeID, NodePool: s.NodePool,
		RequestedCapacityMinBytes: least, RequestedCapacityMaxBytes: most, Parameters: s.Parameters,
	}
	if s.ParametersBlock != nil {
		if s.Parameters != nil {
			return nil, errors.New("parameters are given twice")
		}
		volume.Parameters = s.ParametersBlock.Parameters
	}
	for _, c := range s.Capabilities {
		volume.RequestedCapabilities = append(volume.RequestedCapabilities,
			&nomad.HostVolumeCapability{AccessMode: c.AccessMode, AttachmentMode: c.AttachmentMode})
	}
	for _, c := range s.Constraints {
		left, leftErr := asWritten(c.Left)
		right, rightErr := asWritten(c.Right)
		if err := errors.Join(leftErr, rightErr); err != nil {
			return nil, err
		}
		volume.Constraints = append(volume.Constraints, nomad.NewConstraint(cmp.Or(left, c.Attribute), c.Operator, cmp.Or(right, c.Value)))
	}
	return volume, errors.Join(checkType(s.Type), minErr, maxErr)
}

// asWritten returns the text of a setting, which may be nil. A reference such as "${meta.rack}" stays as it is.
func asWritten(setting *hcl.Attribute) (text string, err error) {
	if setting == nil {
		return "", nil
	}
	if references := setting.Expr.Variables(); len(references) == 1 {
		if _, whole := setting.Expr.(*hclsyntax.TemplateWrapExpr); whole {
			return "${" + string(hclwrite.TokensForTraversal(references[0]).Bytes()) + "}", nil
		}
	}
	diagnostics := gohcl.DecodeExpression(setting.Expr, nil, &text)
	return text, errors.Join(diagnostics.Errs()...)
}

// parseSize reads a size as Nomad does: "10G" is decimal, and "10GiB" binary.
func parseSize(setting, text string) (int64, error) {
	parse := units.FromHumanSize
	if strings.ContainsAny(text, "iI") {
		parse = units.RAMInBytes
	}
	size, err := parse(cmp.Or(text, "0"))
	if err != nil {
		return 0, fmt.Errorf(`%s: %q is not a size such as "10GiB"`, setting, text)
	}
	return size, nil
}

func create(ctx context.Context, c *verb.Call) error {
	file, err := verb.ReadSpec[spec](ctx, c, c.Arg(0), verb.EitherSyntax)
	if err != nil {
		return err
	}
	volume, err := file.volume()
	if err != nil {
		return err
	}
	if volume.Namespace != "" && !c.IsSet("namespace") {
		c.API.Enter(volume.Namespace)
	}
	if c.IsSet("id") {
		all, err := c.API.Data(client.DataQuery{}).Get(ctx)
		if err != nil {
			return err
		}
		found, err := pick(c.String("id"), all)
		if err != nil {
			return err
		}
		volume.ID = cmp.Or(string(found.VolumeID), string(found.ID))
	}
	if typed := cmp.Or(c.String("node"), volume.NodeID); typed != "" && volume.ID == "" {
		node, err := c.API.FindNode(ctx, typed)
		if err != nil {
			return err
		}
		volume.NodeID = node.ID
	}
	reply, _, err := c.API.HostVolumes().Create(&nomad.HostVolumeCreateRequest{Volume: volume}, client.Write(ctx))
	if err != nil {
		return err
	}
	c.Err.Warn(reply.Warnings)
	node, err := c.API.FindNode(ctx, reply.Volume.NodeID)
	if err != nil {
		return err
	}
	done := "Created"
	if volume.ID != "" {
		done = "Updated"
	}
	c.Out.Printf("%s host volume %s with ID %s on node %s\n", done, reply.Volume.Name, reply.Volume.ID, node.Name)
	return nil
}
