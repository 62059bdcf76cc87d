// For tsc: the installed package has types, and they catch a mistake.

import type { ConnectOptions } from 'couchbase'
import { type Pattern, type Server, start } from 'settee'

await using settee: Server = await start({ buckets: ['shop'] })
export const login: ConnectOptions = settee.login
export const now: Date = await settee.advance(60)
export const patterns: Pattern[] = await settee.profile()
// @ts-expect-error: there is no such kind.
await settee.fault('flood')
// @ts-expect-error: nor such an option.
await start({ bucket: 'shop' })
