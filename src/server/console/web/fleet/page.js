// The Fleet page: the devices in figures, their averages and anomalies, and the list of them.

import { get } from '../lib/api.js'
import { fill, h } from '../lib/dom.js'
import { ago, clock, count, duration } from '../lib/format.js'
import { linkWith } from '../lib/route.js'
import { code, empty, keepFresh, region, tile } from '../lib/widgets.js'
import { deviceList } from './devices.js'
import { anomalies, hourlyAverages } from './trends.js'

/** @typedef {{name: string, path: string}} Field */

/**
 * @typedef {object} Device
 * @property {string} serial
 * @property {string | null} last_seen
 * @property {number | null} interval
 * @property {number | null} declared_interval
 * @property {string | null} site
 * @property {string | null} firmware
 * @property {boolean} chatty
 * @property {boolean} silent
 */

/**
 * @typedef {object} Fleet
 * @property {string} now
 * @property {string | null} newest
 * @property {{devices: number, chatty: number, silent: number}} counts
 * @property {number | null} usual_interval
 * @property {Field[]} fields
 * @property {string[]} rollups
 * @property {string | null} anomaly
 * @property {import('../lib/widgets.js').Archived} archived
 * @property {number} matched
 * @property {Device[]} devices
 */

const REFRESH_MILLISECONDS = 30_000

/** @param {import('../lib/route.js').Context} context */
export function fleetPage(context) {
  const { scope, signal } = context
  const heading = h('h1', { class: 'unseen' }, 'Fleet')
  if (!context.collection('readings')) return [heading, noReadings(scope)]
  const content = region(signal, async () => {
    /** @type {Fleet} */
    const fleet = await get('/settee/fleet', { scope, limit: 0 }, signal)
    if (fleet.counts.devices === 0) return noReadings(scope)
    const tiles = h('div', { class: 'tiles' }, figures(fleet))
    const list = deviceList(context)
    keepFresh(signal, async () => {
      // The list says so if the server has gone.
      const latest = await get('/settee/fleet', { scope, limit: 0 }, signal).catch(() => null)
      if (latest && !tiles.contains(document.activeElement)) fill(tiles, figures(latest))
      if (!list.querySelector('a:focus')) await list.load()
    }, REFRESH_MILLISECONDS)
    return [tiles, h('div', { class: 'pair' }, hourlyAverages(context, fleet), anomalies(context, fleet)), list]
  }, 'stack')
  content.load()
  return [heading, content]
}

/** @param {Fleet} fleet */
function figures({ counts: { devices, chatty, silent }, usual_interval: usual, newest, now }) {
  /** @param {string} state */
  const href = (state) => linkWith({ state, offset: null, search: null })
  const last = newest === null ? undefined : Date.parse(newest)
  return [
    tile('Devices', count(devices), usual === null ? 'None has reported twice' : `Usually every ${duration(usual)}`),
    tile('Chatty', count(chatty), 'Over twice as often as expected', { href: href('chatty'), tone: chatty > 0 && 'warn' }),
    tile('Silent', count(silent), 'Three or more reports missed', { href: href('silent'), tone: silent > 0 && 'bad' }),
    tile('Last heard', last === undefined ? 'Never' : ago(last, Date.parse(now)), last !== undefined && `${clock(last)} UTC`),
  ]
}

/** @param {string} scope */
function noReadings(scope) {
  return h('section', { class: 'card' }, empty(
    `No readings in ${scope} that you may see`,
    ['Store some with ', code('settee ingest readings.csv'), ', or choose another scope above.'],
    ['To look around first, run ', code('settee serve --temp --demo'), '.'],
  ))
}
