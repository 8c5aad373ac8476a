name: zookeeper-stale-reads
description: Placeholder.
regions: [a]
