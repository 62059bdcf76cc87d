// The Items page: a collection's keys by prefix or by size, beside the item that is open.

import { get } from '../lib/api.js'
import { debounced, fill, h, verbatim } from '../lib/dom.js'
import { bytes, count, counted } from '../lib/format.js'
import { field, link, linkWith, remember } from '../lib/route.js'
import { archiveNotice, button, code, empty, gauge, menu, region, searchBox, segments, table } from '../lib/widgets.js'
import { itemPanel } from './item.js'

/** @typedef {{key: string, key_base64: string | null, size: number, expiration: number}} Listed */
/** @typedef {{items: Listed[], more: boolean, size_limit: number, archived: import('../lib/widgets.js').Archived}} Listing */

const PAGE_SIZE = 100
const LARGEST = 50
/** The fields of the address that say which item is open. */
const OPEN = ['key', 'key_base64', 'new']
const NONE_OPEN = { key: null, key_base64: null, new: null }

/** @param {import('../lib/route.js').Context} context */
export function itemsPage(context) {
  const { session, scope, signal } = context
  const heading = h('h1', { class: 'unseen' }, 'Items')
  const names = session.collections.filter((it) => it.scope === scope).map((it) => it.name).sort()
  const name = field('collection') || (names.includes('devices') ? 'devices' : (names.find((it) => it !== '_default') ?? names[0]))
  const access = context.collection(name)
  if (!access) {
    const title = name ? `No collection ${scope}.${name} that you may see` : `No collections in ${scope} that you may see`
    return [heading, h('section', { class: 'card' }, empty(title, name && h('a', { href: link('items') }, 'See the others')))]
  }
  remember({ collection: name })
  const collection = `${scope}.${name}`
  const keys = keyList(signal, collection, () => mark())
  const panel = itemPanel(signal, collection, access.write, keys.load)

  function mark() {
    for (const anchor of keys.querySelectorAll('a')) {
      const isOpen = anchor.dataset.key === (field('key_base64') ? `base64:${field('key_base64')}` : `text:${field('key')}`)
      anchor.closest('tr')?.setAttribute('aria-current', String(isOpen))
    }
  }
  /** @param {import('../lib/route.js').Fields} fields */
  function change(fields) {
    remember({ after: null, after_base64: null, ...fields })
    keys.load()
  }
  context.onAddress((changed) => {
    if (!changed.every((it) => OPEN.includes(it))) return false
    mark()
    panel.load().then(() => matchMedia('(width < 900px)').matches && panel.scrollIntoView())
    return true
  })
  const picker = menu('Collection', names.map((it) => [it, it]), name, (chosen) => {
    picker.value = name
    location.hash = link('items', { collection: chosen, order: field('order') })
  })
  const prefix = searchBox('Keys that start with…', field('prefix'), debounced(signal, () => change({ prefix: prefix.value })))
  const order = segments('Order', [['', 'By key'], ['largest', 'Largest']], field('order'), (order) => change({ order }))
  const create = access.write && button('New item', () => (location.hash = linkWith({ ...NONE_OPEN, new: 'true' })))
  keys.load()
  panel.load()
  const list = h('section', { class: 'card', 'aria-label': 'Keys' }, h('header', {}, picker, create), h('header', {}, prefix, order), keys)
  return [heading, h('div', { class: 'split' }, list, panel)]
}

/**
 * @param {AbortSignal} signal
 * @param {string} collection
 * @param {() => void} onDrawn
 */
function keyList(signal, collection, onDrawn) {
  /** @type {import('../lib/route.js').Fields[]} Where each of the pages before this one started. */
  const earlier = []
  const content = h('div', { class: 'grow' })
  const list = region(signal, async (signal) => {
    const [isBySize, prefix] = [field('order') === 'largest', field('prefix')]
    const start = { after: field('after'), after_base64: field('after_base64') }
    const isFirst = !start.after && !start.after_base64
    const asked = isBySize ? { largest: 'true', limit: LARGEST } : { ...start, limit: PAGE_SIZE }
    /** @type {Listing} */
    const { items, more, size_limit: limit, archived } = await get('/settee/items', { collection, prefix, ...asked }, signal)
    if (isFirst) earlier.length = 0
    if (items.length === 0 && isFirst && !archived) {
      if (prefix) return empty('No key starts with that', 'A prefix is matched exactly, in upper and lower case.')
      return empty('This collection is empty', ['Add an item here, with an SDK, or with ', code('settee import'), '.'])
    }
    /** @param {import('../lib/route.js').Fields} to */
    function turn(to) {
      remember({ after: null, after_base64: null, ...to })
      list.load()
    }
    function next() {
      const { key, key_base64 } = items[items.length - 1]
      earlier.push(start)
      turn(key_base64 ? { after_base64: key_base64 } : { after: key })
    }
    /** @type {import('../lib/widgets.js').Column<Listed>[]} */
    const columns = [
      { title: 'Key', class: 'wide', cell: keyLink },
      { title: 'Size', class: 'right', cell: (it) => h('span', { title: `${count(it.size)} bytes` }, bytes(it.size)) },
    ]
    if (isBySize) columns.push({ title: `Of ${bytes(limit)}`, cell: (it) => gauge(it.size, limit) })
    const back = isFirst || earlier.length > 0 ? 'Previous' : 'First'
    const pager = !isBySize && [
      button(back, () => turn(earlier.pop() ?? {}), { name: 'previous', disabled: isFirst }),
      button('Next', next, { name: 'next', disabled: !more }),
    ]
    const shown = isBySize ? `The largest ${items.length}` : `${counted(items.length, 'key')}${more ? ', and more follow' : ''}`
    return [archiveNotice(archived), fill(content, table(columns, items)), h('footer', {}, h('span', {}, shown), pager)]
  }, 'grow')
  const { load } = list
  return Object.assign(list, { load: () => load().then(onDrawn) })
}

/** @param {Listed} item */
function keyLink({ key, key_base64 }) {
  const href = linkWith({ ...NONE_OPEN, ...(key_base64 ? { key_base64 } : { key }) })
  const id = key_base64 ? `base64:${key_base64}` : `text:${key}`
  return h('a', { href, class: 'mono', title: key, 'data-key': id }, verbatim(key))
}
