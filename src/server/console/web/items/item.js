// The item that is open. Every change names the CAS of the version on show, so none overwrites another writer's.

import { Refusal, call, get } from '../lib/api.js'
import { download, fill, h, verbatim } from '../lib/dom.js'
import { encode, field, mayDiscard, remember } from '../lib/route.js'
import { button, card, empty, messageOf, notice, region, toast } from '../lib/widgets.js'
import { MAX_EDITED_BYTES, bodySection, textEditor } from './body.js'
import { metadata, xattrSection } from './metadata.js'

/**
 * @typedef {object} Item
 * @property {string} key
 * @property {string | null} key_base64
 * @property {string} cas
 * @property {boolean} locked
 * @property {number} rev
 * @property {number} expiration
 * @property {number} flags
 * @property {'json' | 'binary'} type
 * @property {number} size
 * @property {number} size_limit
 * @property {{name: string, text: string}[]} xattrs
 * @property {number} body_bytes
 * @property {string} body_base64
 */

/**
 * What the parts of the panel are given.
 * @typedef {object} Desk
 * @property {AbortSignal} signal
 * @property {boolean} mayWrite
 * @property {(method: string, body: BodyInit | undefined, problem: HTMLElement) => Promise<void>} change Shows the item
 *   afresh if it succeeds, and otherwise says why not in `problem` and leaves all as it is.
 * @property {(close: () => void) => boolean} beginEdit Closes any other editor first, unless the user wants to keep it.
 * @property {() => Promise<void>} download
 */

/**
 * @param {AbortSignal} signal
 * @param {string} collection
 * @param {boolean} mayWrite
 * @param {() => unknown} onChanged
 */
export function itemPanel(signal, collection, mayWrite, onChanged) {
  /** @param {string} message */
  async function changed(message) {
    toast(message)
    onChanged()
    await panel.load()
    panel.focus({ preventScroll: true })
  }
  const panel = region(signal, async (signal) => {
    const name = { collection, key: field('key'), key_base64: field('key_base64') }
    if (field('new') && mayWrite) return newItem(signal, collection, changed)
    if (!name.key && !name.key_base64) return blank('Choose an item', 'Its body, metadata and xattrs will show here.')
    /** @type {Item | undefined} */
    const item = await get('/settee/item', { ...name, max_bytes: MAX_EDITED_BYTES }, signal).catch((error) => {
      if (!(error instanceof Refusal && error.status === 404)) throw error
    })
    if (!item) return blank('No item has this key', verbatim(name.key), 'It may have been deleted, or have expired.')
    let [closeEditor, isSending] = [() => {}, false]
    /** @type {Desk} */
    const desk = {
      signal,
      mayWrite: mayWrite && !item.locked,
      async change(method, body, problem) {
        if (isSending) return
        isSending = true
        try {
          await call(`/settee/item?${encode({ ...name, cas: item.cas })}`, { method, body })
          if (signal.aborted) return void onChanged()
          if (method === 'DELETE') remember({ key: null, key_base64: null })
          await changed(method === 'DELETE' ? 'Deleted' : 'Saved')
        } catch (error) {
          fill(problem, explain(error, reload))
        }
        isSending = false
      },
      beginEdit(close) {
        if (!mayDiscard()) return false
        closeEditor()
        closeEditor = close
        return true
      },
      async download() {
        const body = await (await call(`/settee/item/body?${encode(name)}`, {})).blob()
        download(`${item.key}.${item.type === 'json' ? 'json' : 'bin'}`, body)
      },
    }
    const problem = h('div')
    const remove = () => confirm('Delete this item?') && desk.change('DELETE', undefined, problem)
    const tools = [button('Reload', reload, { name: 'reload' }), desk.mayWrite && button('Delete', remove, { class: 'danger' })]
    const lock = item.locked && notice('warn', 'Another client has locked this item, for up to 30 seconds. Reload to change it.')
    const title = h('span', { class: 'mono' }, verbatim(item.key))
    return card(title, tools, lock, problem, metadata(item, desk), bodySection(item, desk), xattrSection(item, desk))
  }, 'panel')
  const reload = () => mayDiscard() && panel.load()
  panel.tabIndex = -1
  return panel
}

/**
 * @param {string} title
 * @param {import('../lib/widgets.js').Content[]} advice
 */
const blank = (title, ...advice) => h('section', { class: 'card' }, empty(title, ...advice))

/**
 * @param {unknown} error
 * @param {() => unknown} reload
 */
function explain(error, reload) {
  const cause = error instanceof Refusal && {
    404: 'This item has been deleted, or has expired, since you opened it.',
    409: 'Someone else has changed this item since you opened it, so its CAS no longer matches.',
    423: 'Another client has locked this item.',
  }[error.status]
  if (!cause) return notice('bad', messageOf(error))
  const words = h('span', {}, h('strong', {}, 'Nothing was changed. '), cause, ' Copy what you need before you load it again.')
  return notice('bad', words, button('Load the latest', reload))
}

/**
 * @param {AbortSignal} signal
 * @param {string} collection
 * @param {(message: string) => unknown} created
 */
function newItem(signal, collection, created) {
  const key = h('input', { class: 'mono', spellcheck: 'false', autocomplete: 'off', value: field('prefix') })
  const editor = textEditor(signal, 'Body', '{}', {
    wantsJson: true,
    async save(text, problem) {
      if (!key.value) return key.focus()
      try {
        await call(`/settee/item?${encode({ collection, key: key.value })}`, { method: 'PUT', body: text })
      } catch (error) {
        return void fill(problem, notice('bad', messageOf(error)))
      }
      if (signal.aborted) return
      remember({ new: null, key: key.value })
      await created('Created')
    },
    cancel: () => history.back(),
  })
  requestAnimationFrame(() => key.focus())
  return card('New item', null, h('div', { class: 'section' }, h('label', {}, 'Key', key), editor))
}
