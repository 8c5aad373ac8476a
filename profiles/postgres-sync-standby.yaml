name: postgres-sync-standby
description: Placeholder.
regions: [a]
