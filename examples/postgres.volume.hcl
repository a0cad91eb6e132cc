# The volume for postgres.nomad.hcl. Make it once, with `agent volume create`.
type      = "host"
name      = "postgres"
plugin_id = "mkdir"

capability {
  access_mode     = "single-node-single-writer"
  attachment_mode = "file-system"
}
