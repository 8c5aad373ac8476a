name: mongodb-rollback
description: Placeholder.
regions: [a]
