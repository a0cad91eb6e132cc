# PostgreSQL on a volume that moves with it. docs/guides/database.md explains it. Before the first run:
#
#   agent volume create examples/postgres.volume.hcl
#   agent var put nomad/jobs/postgres password=SECRET
job "postgres" {
  group "db" {
    volume "data" {
      type            = "host"
      source          = "postgres"
      access_mode     = "single-node-single-writer"
      attachment_mode = "file-system"
    }

    network {
      port "db" {
        static = 5432
      }
    }

    service {
      name     = "postgres"
      provider = "nomad"
      port     = "db"

      check {
        type     = "tcp"
        interval = "2s"
        timeout  = "2s"
      }
    }

    task "postgres" {
      driver = "docker"

      config {
        image = "postgres:17"
        ports = ["db"]
      }

      volume_mount {
        volume      = "data"
        destination = "/var/lib/postgresql/data"
      }

      template {
        destination = "secrets/postgres.env"
        env         = true
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/postgres" }}POSTGRES_PASSWORD={{ .password.Value | toJSON }}{{ end }}
        EOT
      }

      # A fast shutdown, with time for its checkpoint. The default of 5s would kill a busy server.
      kill_signal  = "SIGINT"
      kill_timeout = "30s"

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
