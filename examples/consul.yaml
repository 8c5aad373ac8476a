# Consul's key-value store, with the Raft timing that its makers recommend for production.
#   quorumbox run 3-regions --sizes 3 --server examples/consul.yaml
name: consul
install: micromamba install -c conda-forge consul
version: consul version
ports: [gossip]
env: {CHECKPOINT_DISABLE: 1}
# Consul does not sync an id that it makes up, and cannot start if a power loss has emptied that file.
before: >-
  sh -c 'printf "node_id = \"00000000-0000-4000-8000-%012d\"" {number} > id.hcl && sync id.hcl .'
command: consul agent -config-file=consul.hcl -config-file=id.hcl
files:
  consul.hcl: |
    server = true
    node_name = "{name}"
    data_dir = "data"
    bootstrap_expect = {size}
    bind_addr = "{ip}"
    client_addr = "{ip}"
    ports {{ http = {port}, server = {peer_port}, serf_lan = {gossip_port}, serf_wan = -1, dns = -1 }}
    retry_join = [{others:"{gossip_address}"}]
    retry_interval = "1s"
    performance {{ raft_multiplier = 1 }}
    # Otherwise a node that a fault has taken down is removed, which changes the quorum.
    autopilot {{ cleanup_dead_servers = false }}
    limits {{ http_max_conns_per_client = 1000 }}
    disable_update_check = true
adapter: python3 consul_adapter.py
leader_transfer: false

# BoltDB syncs twice for each commit. For a Consul that keeps its log in a WAL, write `syncs: 1`.
quorum: {copies: majority, syncs: 2, leader_syncs_first: true}
guarantee: linearizable
election_timeout: 1s..2s
heartbeat: 100ms
