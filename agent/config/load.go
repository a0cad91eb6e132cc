package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"

	"caravan/cluster"
	"caravan/internal/text"
	"caravan/jobspec/expr"
	"caravan/model"
)

// maxSize is the size in bytes of the largest config, key or certificate file.
const maxSize = 256 << 10

type pluginBlock struct {
	Name   string    `hcl:"name,label"`
	Range  hcl.Range `hcl:"name,label_range"`
	Config *mapBlock `hcl:"config,block"`
}

// Load reads and checks a configuration file. Relative paths in it are taken from the file's folder.
func Load(path string) (*Config, error) {
	source, err := text.ReadFile(path, maxSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	config, err := Parse(path, source)
	if err != nil {
		return nil, err
	}
	for _, p := range []*string{
		&config.DataDir, &config.Cluster.KeyFile, &config.TLS.CertFile, &config.TLS.KeyFile,
		&config.Vault.CAFile, &config.Vault.CAPath, &config.Vault.CertFile, &config.Vault.KeyFile,
	} {
		if *p != "" && !filepath.IsAbs(*p) {
			*p, err = filepath.Abs(filepath.Join(filepath.Dir(path), *p))
			if err != nil {
				return nil, err
			}
		}
	}
	return config, nil
}

// Parse reads and checks the text of a configuration file, and reports all that is wrong with it.
func Parse(name string, source []byte) (*Config, error) {
	body, err := expr.ParseSettings(name, source)
	if err != nil {
		return nil, err
	}
	config := Default()
	diagnostics := gohcl.DecodeBody(body, nil, config)
	diagnostics = diagnostics.Extend(config.decodePlugins()).Extend(config.Client.decodeMaps()).Extend(config.Vault.Identity.decodeClaims())
	if diagnostics.HasErrors() {
		return nil, errors.Join(diagnostics.Errs()...)
	}
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return config, nil
}

// LoadKeyring reads the file that holds the cluster key.
func (c *Config) LoadKeyring() (*cluster.Keyring, error) {
	keys, err := text.ReadFile(c.Cluster.KeyFile, maxSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster key: %w; copy it from another node, or make a new one with `agent keygen`", err)
	}
	ring, err := cluster.ParseKeyring(string(keys))
	if err != nil {
		return nil, fmt.Errorf("the key file %s is malformed: %w", c.Cluster.KeyFile, err)
	}
	return ring, nil
}

// LoadCertificate reads the API's own certificate and its key.
func (t *TLS) LoadCertificate() (tls.Certificate, error) {
	certificate, certificateErr := text.ReadFile(t.CertFile, maxSize)
	key, keyErr := text.ReadFile(t.KeyFile, maxSize)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

func (c *Config) decodePlugins() (diagnostics hcl.Diagnostics) {
	for _, p := range c.Plugins {
		body := hcl.EmptyBody()
		if p.Config != nil {
			body = p.Config.Body
		}
		if settings, known := c.Drivers[model.DriverName(p.Name)]; known {
			diagnostics = diagnostics.Extend(gohcl.DecodeBody(body, nil, settings))
		} else {
			diagnostics = diagnostics.Append(&hcl.Diagnostic{
				Severity: hcl.DiagError, Subject: &p.Range, Summary: "Unsupported plugin",
				Detail: fmt.Sprintf("The drivers are %q, not %q.", slices.Sorted(maps.Keys(c.Drivers)), p.Name),
			})
		}
	}
	c.Plugins = nil
	return diagnostics
}

func (c *Client) decodeMaps() hcl.Diagnostics {
	return mergeBlocks(&c.Meta, &c.MetaBlocks).Extend(mergeBlocks(&c.ChrootEnv, &c.ChrootEnvBlocks))
}

// mergeBlocks moves the entries of blocks into a map. Those that it has already stay as they are.
func mergeBlocks(into *map[string]string, blocks *[]mapBlock) (diagnostics hcl.Diagnostics) {
	for _, block := range *blocks {
		entries := map[string]string{}
		diagnostics = diagnostics.Extend(gohcl.DecodeBody(block.Body, nil, &entries))
		maps.Copy(entries, *into)
		*into = entries
	}
	*blocks = nil
	return diagnostics
}
