// What has yet to reach the upstream cluster, for each scope that is forwarded.

import { h, verbatim } from '../lib/dom.js'
import { ago, bytes, count, counted, duration } from '../lib/format.js'
import { card, code, notice, table } from '../lib/widgets.js'

/**
 * @typedef {object} Status
 * @property {string} scope
 * @property {string} upstream
 * @property {number} backlog_buckets
 * @property {number} backlog_bytes
 * @property {number} backlog_age_seconds
 * @property {number} refused
 * @property {{key: string, reason: string}[]} refusals
 * @property {number} readings_sent
 * @property {string | null} last_success
 * @property {string | null} last_error
 * @property {boolean} failing
 */

/**
 * @typedef {object} Bounds
 * @property {number | null} disk_limit
 * @property {number} disk_used
 * @property {boolean} full
 * @property {number} bytes_written
 * @property {number | null} bytes_written_per_day
 * @property {{scope: string, dropped: {unforwarded_readings: number}, forwarding: Status | null}[]} scopes
 */

/**
 * @param {Bounds} bounds
 * @param {number} now
 */
export function forwarding({ scopes }, now) {
  const forwarded = scopes.flatMap((it) => it.forwarding ?? [])
  const losses = scopes.map(({ scope, dropped: { unforwarded_readings: lost } }) =>
    lost > 0 && notice('bad', `${scope}: ${counted(lost, 'reading')} had to be dropped for room, with no copy elsewhere.`),
  )
  if (forwarded.length === 0) {
    const advice = ['Nothing is forwarded. To send readings on to a cluster, run ', code('settee serve --forward URL'), '.']
    return card('Forwarding', h('span', { class: 'faint' }, advice), losses)
  }
  /** @type {import('../lib/widgets.js').Column<Status>[]} */
  const columns = [
    { title: 'Scope', cell: (it) => it.scope },
    { title: 'To', cell: (it) => h('span', { class: 'mono' }, verbatim(it.upstream)) },
    { title: 'State', cell: state },
    { title: 'Backlog', class: 'right', cell: (it) => counted(it.backlog_buckets, 'bucket') },
    { title: 'Size', class: 'right', cell: (it) => bytes(it.backlog_bytes) },
    { title: 'Oldest', class: 'right', cell: (it) => (it.backlog_buckets > 0 ? duration(it.backlog_age_seconds) : '–') },
    { title: 'Readings sent', class: 'right', cell: (it) => count(it.readings_sent) },
    { title: 'Last success', cell: (it) => (it.last_success ? ago(Date.parse(it.last_success), now) : 'Never') },
  ]
  const troubles = forwarded.flatMap(({ scope, failing, last_error: error, refused, refusals }) => [
    failing && notice('bad', h('span', {}, h('strong', {}, `${scope}: `), error)),
    refused > 0 && notice('warn', h('div', {},
      h('strong', {}, `${scope}: the cluster refused ${counted(refused, 'bucket')}.`),
      refusals.map(({ key, reason }) => h('div', {}, h('span', { class: 'mono' }, verbatim(key)), `: ${reason}`)),
    )),
  ])
  return card('Forwarding', null, table(columns, forwarded), troubles, losses)
}

/** @param {Status} status */
function state({ failing, backlog_buckets: backlog }) {
  const [tone, word] = failing ? ['bad', 'Failing'] : backlog > 0 ? ['warn', 'Behind'] : ['good', 'Up to date']
  return h('span', { class: `badge ${tone}` }, word)
}
