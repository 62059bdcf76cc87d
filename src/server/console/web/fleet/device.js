// One device: a plot of a field over any span of time, and the last readings in that span.

import { call, get } from '../lib/api.js'
import { debounced, fill, h, verbatim, visible } from '../lib/dom.js'
import { DAY, HOUR, MINUTE, SECOND, ago, bytes, clock, count, counted, duration, figure, iso } from '../lib/format.js'
import { Numeral, member, parse } from '../lib/json.js'
import { encode, field, link, remember } from '../lib/route.js'
import { archiveNotice, button, card, empty, memberColumns, menu, region, segments, table, tile } from '../lib/widgets.js'
import { PLOT_HINT, Plot, tip } from '../plot/plot.js'
import { MAX_AGE_SECONDS, badges } from './devices.js'
import { chosenField } from './trends.js'

/** @typedef {import('../lib/route.js').Context} Context */
/** @typedef {[number, number]} Range */

/**
 * @typedef {object} Details
 * @property {string} now
 * @property {import('./page.js').Device | null} device
 * @property {number | null} usual_interval
 * @property {string | null} first
 * @property {string | null} last
 * @property {import('../lib/widgets.js').Archived} archived
 * @property {import('./page.js').Field[]} fields
 * @property {{time: string, size: number, text: string | null}[]} readings
 */

const SPANS = new Map([['1 h', HOUR], ['24 h', DAY], ['7 days', 7 * DAY], ['30 days', 30 * DAY], ['All', Infinity]])
/** With more fields than this, they go in a menu. */
const MAX_FIELD_BUTTONS = 10
const MAX_READING_COLUMNS = 40
/** A line is not drawn across a gap of this many of the usual ones. */
const GAP_FACTOR = 4

/** @param {Context} context */
export function devicePage(context) {
  const [{ scope, signal }, device] = [context, field('device')]
  const title = h('h1', {}, h('a', { href: link('fleet') }, 'Fleet'), h('span', { class: 'faint' }, '/'), verbatim(device))
  const tools = h('div', { class: 'tools' })
  const content = region(signal, async (signal) => {
    /** @type {Details} */
    const details = await get('/settee/fleet/device', { scope, device, max_age: maxAge }, signal)
    const { first, last } = details
    fill(
      tools,
      details.device && badges(details.device),
      h('a', { href: link('items', { collection: 'devices', prefix: `device::${device}`, key: `device::${device}` }) }, 'Document'),
      h('a', { href: link('items', { collection: 'readings', prefix: `reading::${device}::` }) }, 'Buckets'),
      button('Refresh', () => ((maxAge = 0), content.load()), { name: 'refresh' }),
    )
    const facts = [h('div', { class: 'tiles' }, figures(details)), archiveNotice(details.archived)]
    if (first === null || last === null) return [...facts, card('Readings', null, empty('None is stored', 'They may have expired, or been archived.'))]
    // A time is cut to milliseconds here, and the last reading must still be in.
    const [from, to] = [Date.parse(first), Date.parse(last) + 1]
    return [...facts, ...readings({ ...context, signal }, device, details, [Math.min(from, to - MINUTE), to])]
  }, 'stack')
  let maxAge = MAX_AGE_SECONDS
  content.load()
  return [h('header', { class: 'title' }, title, tools), content]
}

/** @param {Details} details */
function figures({ device, now, first, last, usual_interval: usual }) {
  const seen = Math.max(...[device?.last_seen, last].map((time) => (time ? Date.parse(time) : -Infinity)))
  const [interval, declared] = [device?.interval, device?.declared_interval]
  const expected = declared ? `Declares ${duration(declared)}` : usual && `The fleet: ${duration(usual)}`
  const stored = first && last && duration((Date.parse(last) - Date.parse(first)) / SECOND)
  const wasSeen = Number.isFinite(seen)
  return [
    tile('Last seen', wasSeen ? ago(seen, Date.parse(now)) : 'Never', wasSeen && `${clock(seen)} UTC`, { tone: device?.silent && 'bad' }),
    tile('Reports every', interval ? duration(interval) : '–', expected || '', { tone: device?.chatty && 'warn' }),
    tile('Stored', stored || '–', first && `Since ${clock(Date.parse(first))} UTC`),
    tile('Site', verbatim(device?.site ?? '–'), device?.firmware ? ['Firmware ', verbatim(device.firmware)] : ''),
  ]
}

/**
 * The two cards that share a span of time.
 * @param {Context} context
 * @param {string} device
 * @param {Details} details
 * @param {Range} extent
 */
function readings({ scope, signal }, device, { fields }, extent) {
  let view = viewInAddress(extent)
  const plot = new Plot(signal, 'Readings', (moved) => {
    view = [Math.floor(moved[0]), Math.ceil(moved[1])]
    spans.press(undefined)
    settle()
  })
  const settle = debounced(signal, () => {
    const isAll = view[0] <= extent[0] && view[1] >= extent[1]
    remember({ from: isAll ? null : iso(view[0]), to: isAll ? null : iso(view[1]), last: isAll ? 'All' : null })
    load()
  }, 80)
  const spans = segments('Time', [...SPANS.keys()].map((it) => [it, it]), field('from') ? '' : spanName(), (last) => {
    remember({ last, from: null, to: null })
    view = viewInAddress(extent)
    load()
  })
  const summary = h('span')
  const plotted = region(signal, async (signal) => {
    const measure = chosenField(fields)
    if (!measure) return empty('No numbers to plot', 'The newest readings have no field that is a number.')
    const [from, to] = view
    const columns = Math.min(Math.max(Math.round(plotted.clientWidth) || innerWidth, 100), 4000)
    const asked = encode({ scope, device, field: measure.path, from: iso(from), to: iso(to), columns })
    const reply = parse(await (await call(`/settee/fleet/plot?${asked}`, { signal })).text())
    const { line, total } = lineOf(reply, measure.name, (to - from) / columns)
    fill(summary, `${counted(total, 'reading')}, ${clock(from)} to ${clock(to)} UTC`)
    plot.show({ lines: [line], axis: 'time', extent }, { view, note: total > 0 ? '' : 'No readings of this field in this time' })
    return plot.element
  })
  const listed = region(signal, async (signal) => {
    /** @type {Details} */
    const { readings } = await get('/settee/fleet/device', { scope, device, to: iso(view[1]), max_age: 3600 }, signal)
    const shown = readings.filter(({ time }) => Date.parse(time) >= view[0])
    return shown.length > 0 ? readingTable(device, shown) : empty('No readings in this time')
  })
  const load = () => [plotted, listed].forEach((it) => it.load())
  const names = fields.map((it) => /** @type {[string, string]} */ ([it.path, visible(it.name)]))
  const picker = (names.length > MAX_FIELD_BUTTONS ? menu : segments)('Field', names, chosenField(fields)?.path ?? '', (path) => {
    remember({ field: path })
    plotted.load()
  })
  load()
  const head = h('header', {}, names.length > 0 && picker, h('div', { class: 'tools' }, spans))
  const foot = h('footer', {}, summary, h('span', { class: 'hint' }, PLOT_HINT))
  return [h('section', { class: 'card', 'aria-label': 'Plot' }, head, plotted, foot), card('Last readings in view', null, listed)]
}

const spanName = () => (SPANS.has(field('last')) ? field('last') : '7 days')

/**
 * @param {Range} extent
 * @returns {Range}
 */
function viewInAddress([first, last]) {
  const [from, to] = [Math.max(Date.parse(field('from')), first), Math.min(Date.parse(field('to')), last)]
  return from < to ? [from, to] : [Math.max(last - (SPANS.get(spanName()) ?? 0), first), last]
}

/**
 * @param {import('../lib/json.js').Json} reply
 * @param {string} name
 * @param {number} columnWidth In milliseconds.
 */
function lineOf(reply, name, columnWidth) {
  /** @param {string} part */
  const texts = (part) => [member(reply, part)].flat().map((it) => (it instanceof Numeral ? it.text.replace(/\.0$/, '') : 'NaN'))
  const [min, max] = [texts('min'), texts('max')]
  const [first, last, counts, mean] = ['first', 'last', 'count', 'mean'].map((part) => texts(part).map(Number))
  const gaps = first.map((time, at) => (at > 0 ? time - last[at - 1] : 0))
  /** @param {number} at Measured against its neighbours, since a device may have changed its pace. */
  const usualGap = (at) => Math.max(gaps[at - 1] || 0, gaps[at + 1] || 0) || Infinity
  /** @type {import('../plot/draw.js').Line} */
  const line = {
    x: first.map((time, at) => (time + last[at]) / 2),
    y: mean,
    low: min.map(Number),
    high: max.map(Number),
    breaksBefore: (at) => gaps[at] > GAP_FACTOR * Math.max(usualGap(at), columnWidth / 2),
    describe(at) {
      const heading = `${clock(first[at])} UTC`
      if (counts[at] === 1) return tip(heading, [verbatim(name, 40), min[at]])
      return tip(heading, ['Maximum', max[at]], ['Mean', figure(mean[at])], ['Minimum', min[at]], ['Readings', count(counts[at])])
    },
  }
  return { line, total: counts.reduce((sum, it) => sum + it, 0) }
}

/**
 * @param {string} device
 * @param {Details['readings']} readings
 */
function readingTable(device, readings) {
  const rows = readings.map((it) => ({ ...it, value: it.text === null ? undefined : parse(it.text) }))
  const isRepeated = (/** @type {string} */ name) => name === 'ts' || rows.every((it) => member(it.value, name) === device)
  const columns = memberColumns(rows.map((it) => it.value)).filter(({ name }) => !isRepeated(name))
  /** @param {typeof rows[0]} row */
  function time({ time, text, size }) {
    const prefix = `reading::${device}::`
    const href = link('items', { collection: 'readings', prefix, key: prefix + time.slice(0, 13).replace(/\D/g, '') })
    return [h('a', { href, title: 'Open its bucket' }, clock(Date.parse(time))), text === null && ` ${bytes(size)}, too large to show`]
  }
  const members = columns.slice(0, MAX_READING_COLUMNS).map((it) => ({ ...it, cell: (/** @type {typeof rows[0]} */ row) => it.cell(row.value) }))
  return table([{ title: 'Time (UTC)', cell: time }, ...members], rows)
}
