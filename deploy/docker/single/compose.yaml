# Tomte on one machine, with SQLite and its private NATS. See docs/install.md.
name: tomte

services:
  tomte:
    image: tomte:local
    build:
      context: ../../..
      dockerfile: deploy/docker/Dockerfile
    restart: unless-stopped
    stop_grace_period: 45s
    env_file: secrets.env
    ports: ["127.0.0.1:8470:8470"]
    volumes:
      - ./tomte.toml:/etc/tomte/tomte.toml:ro
      - data:/var/lib/tomte
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
