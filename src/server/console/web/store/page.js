// The Store page: disk use, forwarding and the traffic profile.

import { call, get } from '../lib/api.js'
import { h, verbatim } from '../lib/dom.js'
import { bytes, count, counted, duration, rounded } from '../lib/format.js'
import { link } from '../lib/route.js'
import { button, card, code, empty, gauge, keepFresh, notice, region, table, tile } from '../lib/widgets.js'
import { forwarding } from './forwarding.js'

/**
 * @typedef {object} Summary
 * @property {string} now
 * @property {boolean} writable
 * @property {number} damaged_parts
 * @property {number} changes
 * @property {number} connections
 * @property {import('./forwarding.js').Bounds} bounds
 */

/**
 * @typedef {object} Figures
 * @property {string} collection
 * @property {number} items
 * @property {number} expiring
 * @property {number} tombstones
 * @property {number} value_bytes
 * @property {number | null} largest_bytes
 * @property {number} segment_bytes
 */

/**
 * @typedef {object} Pattern
 * @property {string} collection
 * @property {string} pattern
 * @property {number} mutations
 * @property {number} changed_bytes
 * @property {number} item_bytes
 * @property {number | null} amplification
 * @property {number} largest_item_bytes
 * @property {number | null} growth_bytes_per_day
 * @property {number | null} days_until_limit
 * @property {number} cas_conflicts
 * @property {number} rejected
 * @property {boolean} sampled
 */

const REFRESH_MILLISECONDS = 5000
/** From this many bytes written for each byte changed, a pattern is marked. */
const HIGH_AMPLIFICATION = 100

/** @param {import('../lib/route.js').Context} context */
export function storePage({ signal }) {
  const summary = region(signal, async (signal) => overview(await get('/settee/store', {}, signal)), 'stack')
  const collections = region(signal, async (signal) => collectionTable(await get('/settee/store/collections', {}, signal)))
  const profile = region(signal, async (signal) => profileTable(await get('/settee/profile', {}, signal)))
  async function restart() {
    // If that is refused, the load that follows says why.
    if (confirm('Start the profile afresh?')) await call('/settee/profile', { method: 'DELETE' }).catch(() => {})
    profile.load()
  }
  for (const part of [summary, collections, profile]) part.load()
  keepFresh(signal, () => Promise.all([summary.load(), profile.load()]), REFRESH_MILLISECONDS)
  return [
    h('h1', { class: 'unseen' }, 'Store'),
    summary,
    card('Disk use', button('Count again', collections.load), collections),
    card('Traffic profile', button('Start afresh', restart), profile),
  ]
}

/** @param {Summary} summary */
function overview({ now, writable, damaged_parts: damaged, changes, connections, bounds }) {
  const health = !writable ? 'Failed' : bounds.full ? 'Full' : damaged > 0 ? 'Damaged' : 'OK'
  const room = bounds.disk_limit ? [`Of ${bytes(bounds.disk_limit)} `, gauge(bounds.disk_used, bounds.disk_limit)] : 'No limit is set'
  const perDay = bounds.bytes_written_per_day
  const tiles = [
    tile('Health', health, writable && !bounds.full ? 'Taking writes' : 'Refusing writes', { tone: health === 'OK' ? 'good' : 'bad' }),
    tile('On disk', bytes(bounds.disk_used), room),
    tile('Written', bytes(bounds.bytes_written), perDay === null ? 'Since the store was made' : `Lately ${bytes(perDay)} a day`),
    tile('Changes', count(changes), 'Since the store was made'),
    tile('Connections', count(connections), 'On all ports'),
  ]
  const advice = [`The store has met ${counted(damaged, 'damaged part')}, and serves what is intact. Run `, code('settee check'), '.']
  return [damaged > 0 && notice('bad', h('span', {}, advice)), h('div', { class: 'tiles' }, tiles), forwarding(bounds, Date.parse(now))]
}

/** @param {{collections: Figures[], log_bytes: number, segment_bytes: number, size_limit: number}} stats */
function collectionTable({ collections, log_bytes: log, segment_bytes: segments, size_limit: limit }) {
  /**
   * @param {Figures} figures
   * @param {string} [order]
   */
  function items({ collection }, order) {
    const dot = collection.lastIndexOf('.')
    return link('items', { scope: collection.slice(0, dot), collection: collection.slice(dot + 1), order })
  }
  /** @type {import('../lib/widgets.js').Column<Figures>[]} */
  const columns = [
    { title: 'Collection', cell: (it) => h('a', { href: items(it) }, it.collection) },
    { title: 'Items', class: 'right', cell: (it) => count(it.items) },
    { title: 'Expiring', class: 'right', cell: (it) => count(it.expiring) },
    { title: 'Tombstones', class: 'right', cell: (it) => count(it.tombstones) },
    { title: 'Values', class: 'right', cell: (it) => bytes(it.value_bytes) },
    { title: 'Segments', class: 'right', cell: (it) => bytes(it.segment_bytes) },
    { title: 'Largest value', class: 'right', cell: (it) => it.largest_bytes !== null && h('a', { href: items(it, 'largest') }, bytes(it.largest_bytes)) },
    { title: `Of ${bytes(limit)}`, cell: (it) => it.largest_bytes !== null && gauge(it.largest_bytes, limit) },
  ]
  const rows = collections.toSorted((a, b) => b.value_bytes - a.value_bytes)
  return [table(columns, rows), h('footer', {}, h('span', {}, `${bytes(segments)} of compressed segments, and ${bytes(log)} of log that is not yet sealed into them`))]
}

/** @param {Pattern[]} patterns */
function profileTable(patterns) {
  if (patterns.length === 0) {
    return empty('No writes yet', 'Point an application at this server to see what its writes would cost a store that rewrites whole items.')
  }
  /**
   * @param {string} text
   * @param {string | false} tone
   */
  const marked = (text, tone) => h('span', { class: tone && `badge ${tone}` }, text)
  /** @type {import('../lib/widgets.js').Column<Pattern>[]} */
  const columns = [
    { title: 'Keys', cell: (it) => [h('span', { class: 'mono' }, verbatim(it.pattern)), h('div', { class: 'faint' }, it.collection)] },
    { title: 'Writes', class: 'right', cell: (it) => (it.sampled ? '≈ ' : '') + count(it.mutations) },
    { title: 'Changed', class: 'right', cell: (it) => bytes(it.changed_bytes) },
    { title: 'Rewritten', class: 'right', cell: (it) => bytes(it.item_bytes) },
    {
      title: 'Amplification',
      class: 'right',
      cell: ({ amplification: times }) => (times === null ? '–' : marked(`${rounded(times)}×`, times >= HIGH_AMPLIFICATION && 'warn')),
    },
    { title: 'Largest', class: 'right', cell: (it) => bytes(it.largest_item_bytes) },
    { title: 'Growth a day', class: 'right', cell: (it) => (it.growth_bytes_per_day === null ? '–' : bytes(it.growth_bytes_per_day)) },
    { title: 'Reaches 20 MiB in', class: 'right', cell: (it) => (it.days_until_limit === null ? '–' : duration(it.days_until_limit * 86_400)) },
    { title: 'CAS conflicts', class: 'right', cell: (it) => marked(count(it.cas_conflicts), it.cas_conflicts > 0 && 'warn') },
    { title: 'Too large', class: 'right', cell: (it) => marked(count(it.rejected), it.rejected > 0 && 'bad') },
  ]
  return [table(columns, patterns), h('footer', {}, h('span', {}, 'What these writes would cost a store that rewrites the whole item each time'))]
}
