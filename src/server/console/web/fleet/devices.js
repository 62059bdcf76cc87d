// The list of devices. The server filters, sorts and pages it, so its cost here does not grow with the fleet.

import { get } from '../lib/api.js'
import { debounced, h, verbatim } from '../lib/dom.js'
import { ago, clock, count, duration } from '../lib/format.js'
import { field, link, remember } from '../lib/route.js'
import { button, card, empty, region, searchBox, segments, table } from '../lib/widgets.js'

/** @typedef {import('./page.js').Device} Device */

const PAGE_SIZE = 25
/** How old a survey of the fleet may be while someone pages through it. */
export const MAX_AGE_SECONDS = 60

/** @param {Device} device */
export function badges({ chatty, silent }) {
  return [
    chatty && h('span', { class: 'badge warn' }, 'Chatty'),
    silent && h('span', { class: 'badge bad' }, 'Silent'),
    !chatty && !silent && h('span', { class: 'badge good' }, 'OK'),
  ]
}

/** @param {import('../lib/route.js').Context} context */
export function deviceList({ scope, signal, onAddress }) {
  /** @param {import('../lib/route.js').Fields} fields */
  function change(fields) {
    remember({ offset: null, ...fields })
    rows.load()
  }
  const search = searchBox('Find a serial, site or firmware', field('search'), debounced(signal, () => change({ search: search.value })))
  /** @type {[string, string][]} */
  const choices = [['', 'All'], ['chatty', 'Chatty'], ['silent', 'Silent']]
  const states = segments('Show', choices, field('state'), (state) => change({ state }))
  const rows = region(signal, async (signal) => {
    const asked = Object.fromEntries(['search', 'state', 'sort', 'descending', 'offset'].map((it) => [it, field(it)]))
    /** @type {import('./page.js').Fleet} */
    const fleet = await get('/settee/fleet', { scope, ...asked, limit: PAGE_SIZE, max_age: MAX_AGE_SECONDS }, signal)
    if (fleet.matched === 0) {
      return asked.search ? empty('No device matches', 'Try a shorter part of its name.') : empty(`No device is ${asked.state || 'left'}`)
    }
    return [table(columns(Date.parse(fleet.now), change), fleet.devices), pager(fleet.matched, change)]
  })
  const whole = card('Devices', [search, states], rows)
  onAddress((changed) => {
    if (!changed.every((name) => ['state', 'search', 'offset'].includes(name))) return false
    search.value = field('search')
    states.press(field('state'))
    rows.load().then(() => whole.scrollIntoView({ block: 'nearest' }))
    return true
  })
  rows.load()
  return Object.assign(whole, { load: rows.load })
}

/**
 * @param {number} now
 * @param {(fields: import('../lib/route.js').Fields) => void} change
 * @returns {import('../lib/widgets.js').Column<Device>[]}
 */
function columns(now, change) {
  const [order, isDescending] = [field('sort') || 'serial', field('descending') === 'true']
  /**
   * @param {string} title
   * @param {string} sort
   * @returns {{title: Node, sorted?: 'ascending' | 'descending'}}
   */
  const sortable = (title, sort) => ({
    title: button(title, () => change({ sort, descending: sort === order && !isDescending ? 'true' : null }), { name: sort }),
    sorted: sort !== order ? undefined : isDescending ? 'descending' : 'ascending',
  })
  const none = () => h('span', { class: 'faint' }, '–')
  return [
    { ...sortable('Device', 'serial'), cell: (it) => h('a', { href: link('device', { device: it.serial }) }, verbatim(it.serial)) },
    { title: 'State', cell: badges },
    {
      ...sortable('Last seen', 'last_seen'),
      cell: ({ last_seen: seen }) => (seen ? h('time', { title: `${clock(Date.parse(seen))} UTC` }, ago(Date.parse(seen), now)) : 'Never'),
    },
    {
      ...sortable('Reports every', 'interval'),
      cell: ({ interval, declared_interval: declared }) => [
        interval === null ? none() : duration(interval),
        declared !== null && h('span', { class: 'faint' }, ` (declares ${duration(declared)})`),
      ],
    },
    { ...sortable('Site', 'site'), cell: (it) => (it.site === null ? none() : verbatim(it.site)) },
    { ...sortable('Firmware', 'firmware'), cell: (it) => (it.firmware === null ? none() : verbatim(it.firmware)) },
  ]
}

/**
 * @param {number} total
 * @param {(fields: import('../lib/route.js').Fields) => void} change
 */
function pager(total, change) {
  const offset = Number(field('offset'))
  const end = Math.min(offset + PAGE_SIZE, total)
  const previous = Math.max(Math.min(offset, total) - PAGE_SIZE, 0)
  return h(
    'footer',
    {},
    h('span', {}, offset < total ? `${count(offset + 1)}–${count(end)} of ${count(total)}` : `There are only ${count(total)}`),
    button('Previous', () => change({ offset: previous || null }), { name: 'previous', disabled: offset === 0 }),
    button('Next', () => change({ offset: end }), { name: 'next', disabled: end === total }),
  )
}
