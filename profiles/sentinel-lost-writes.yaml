name: sentinel-lost-writes
description: Placeholder.
regions: [a]
