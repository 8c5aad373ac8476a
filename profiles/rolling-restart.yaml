name: rolling-restart
description: Placeholder.
regions: [a]
