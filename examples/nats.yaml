# A NATS JetStream key-value bucket with a replica on every node, of which NATS allows five.
#   quorumbox run 3-regions --sizes 3 --server examples/nats.yaml
name: nats
install: apt install nats-server
version: nats-server --version
command: nats-server --config nats.conf
files:
  nats.conf: |
    server_name: {name}
    listen: "{address}"
    http: "{admin_address}"
    jetstream {{ store_dir: "store" }}
    cluster {{
      name: box
      listen: "{peer_address}"
      advertise: "{advertised_peer_address}"
      routes: [{each:"nats://{peer_address}"}]
    }}
adapter: python3 nats_adapter.py

# It acknowledges a write before any node has synced it, so a power loss can lose it.
quorum: {copies: majority, syncs: 0}
guarantee: nothing
election_timeout: 4s..9s
heartbeat: 1s
