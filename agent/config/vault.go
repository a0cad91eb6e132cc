package config

import (
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/vault/api"
	"github.com/zclconf/go-cty/cty"

	"caravan/alloc/credentials"
	"caravan/alloc/vault"
	"caravan/model"
)

// Server has the one setting of Nomad's servers that means something here.
type Server struct {
	// OIDCIssuer is the URL under which verifiers find the cluster's keys, and the iss of every identity.
	OIDCIssuer string `hcl:"oidc_issuer,optional"`
}

// Vault says where tasks get their secrets, under Nomad's names.
type Vault struct {
	Enabled   bool   `hcl:"enabled,optional"`
	Name      string `hcl:"name,optional"`
	Address   string `hcl:"address,optional"`
	Namespace string `hcl:"namespace,optional"`
	AuthPath  string `hcl:"jwt_auth_backend_path,optional"`
	Role      string `hcl:"create_from_role,optional"`

	CAFile     string `hcl:"ca_file,optional"`
	CAPath     string `hcl:"ca_path,optional"`
	CertFile   string `hcl:"cert_file,optional"`
	KeyFile    string `hcl:"key_file,optional"`
	ServerName string `hcl:"tls_server_name,optional"`
	SkipVerify bool   `hcl:"tls_skip_verify,optional"`

	Identity *VaultIdentity `hcl:"default_identity,block"`
}

// VaultIdentity is what a task logs in with, unless its job says otherwise.
type VaultIdentity struct {
	Audience []string `hcl:"aud,optional"`
	TTL      Duration `hcl:"ttl,optional"`
	Env      bool     `hcl:"env,optional"`
	File     bool     `hcl:"file,optional"`

	// ExtraClaims is decoded from the attribute and the blocks of that name.
	ExtraClaims     map[string]string
	ClaimsAttribute *hcl.Attribute `hcl:"extra_claims,optional"`
	ClaimBlocks     []mapBlock     `hcl:"extra_claims,block"`
}

func defaultVault() *Vault {
	return &Vault{Name: "default", AuthPath: "jwt-nomad", Identity: &VaultIdentity{Audience: []string{"vault.io"}, TTL: "1h"}}
}

// Client returns the settings of the node's connection to Vault.
func (v *Vault) Client() vault.Config {
	return vault.Config{
		Address: v.Address, Namespace: v.Namespace, Role: v.Role, AuthPath: strings.Trim(v.AuthPath, "/"),
		TLS: api.TLSConfig{
			CACert: v.CAFile, CAPath: v.CAPath, ClientCert: v.CertFile, ClientKey: v.KeyFile, TLSServerName: v.ServerName, Insecure: v.SkipVerify,
		},
	}
}

// Spec returns the identity as a job would have it.
func (i *VaultIdentity) Spec() model.WorkloadIdentity {
	return model.WorkloadIdentity{
		Name: model.VaultIdentity, Audience: i.Audience, TTL: i.TTL.Value(), Env: i.Env, File: i.File, ChangeMode: model.ChangeNoop,
	}
}

// claimReferences has each reference that a claim may hold, such as ${job.id}, stand for its own text. They are
// resolved only once there is a task.
func claimReferences() *hcl.EvalContext {
	blank := &model.Alloc{Placement: &model.Placement{}, Spec: &model.Job{}}
	objects := map[string]map[string]cty.Value{}
	for name := range credentials.ClaimReferences(blank, &model.Task{}, &model.Node{}) {
		object, field, _ := strings.Cut(name, ".")
		if objects[object] == nil {
			objects[object] = map[string]cty.Value{}
		}
		objects[object][field] = cty.StringVal("${" + name + "}")
	}
	context := &hcl.EvalContext{Variables: map[string]cty.Value{}}
	for object, fields := range objects {
		context.Variables[object] = cty.ObjectVal(fields)
	}
	return context
}

func (i *VaultIdentity) decodeClaims() (diagnostics hcl.Diagnostics) {
	if i.ClaimsAttribute != nil {
		diagnostics = gohcl.DecodeExpression(i.ClaimsAttribute.Expr, claimReferences(), &i.ExtraClaims)
	}
	for _, block := range i.ClaimBlocks {
		claims := map[string]string{}
		diagnostics = diagnostics.Extend(gohcl.DecodeBody(block.Body, claimReferences(), &claims))
		maps.Copy(claims, i.ExtraClaims)
		i.ExtraClaims = claims
	}
	i.ClaimsAttribute, i.ClaimBlocks = nil, nil
	return diagnostics
}

func (v *Vault) validate(p *problems) {
	if !v.Enabled {
		return
	}
	p.require(v.Name == "default", "vault.name", `a node has one Vault, which is called "default"`)
	p.require(isWebAddress(v.Address) || strings.HasPrefix(v.Address, "unix:///"), "vault.address",
		`it must be a URL such as "https://vault.example.com:8200"`)
	p.require(strings.Trim(v.AuthPath, "/") != "", "vault.jwt_auth_backend_path", "it must name where the JWT auth method is mounted")
	p.require((v.CertFile == "") == (v.KeyFile == ""), "vault", "cert_file and key_file go together")
	p.require(v.Identity.TTL.Value() >= 2*time.Second, "vault.default_identity.ttl", `%q is not a length of time from "2s" up`, v.Identity.TTL)
}

func (s *Server) validate(p *problems) {
	p.require(s.OIDCIssuer == "" || isWebAddress(s.OIDCIssuer), "server.oidc_issuer", `it must be a URL such as "https://caravan.example.com"`)
}

func isWebAddress(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != ""
}
